package wcs

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/fits"
)

// legacyKey matches the spellings of the drafts of the standard, such as PC001002, CD01_02 and PV01_03.
var legacyKey = regexp.MustCompile(`^(PC|CD)00([12])00([12])$|^(PC|CD|PV)0*([12])_0*(\d+)$`)

func renameLegacyKeys(header fits.Header) fits.Header {
	var renamed fits.Header
	for _, card := range header {
		if key := legacyKey.ReplaceAllString(card.Key, "$1$4$2${5}_$3$6"); key != card.Key {
			renamed.Add(key, card.Value, "")
		}
	}
	return slices.Concat(header, renamed) // the standard spelling comes first, and so takes precedence
}

// keyGroups are the sets of keywords that only make sense together. The first holds the projection with its distortion.
var keyGroups = []*regexp.Regexp{
	regexp.MustCompile(`^(CTYPE\d|PV\d+_\d+|[AB]P?_(ORDER|\d+_\d+)|LONPOLE)$`),
	regexp.MustCompile(`^((PC|CD)(\d+_\d+|\d{6})|CDELT\d|CROTA\d)$`),
	regexp.MustCompile(`^CRPIX\d$`),
	regexp.MustCompile(`^CRVAL\d$`),
}

// Inherit returns the cards of own, followed by those of parent, such as a primary header. A group of WCS
// keywords is inherited only if own has none of it, since a matrix or a distortion made of both is neither's.
func Inherit(own, parent fits.Header) fits.Header {
	parent = slices.Clone(parent)
	for i, group := range keyGroups {
		isInGroup := func(card fits.Card) bool { return group.MatchString(card.Key) }
		if !slices.ContainsFunc(own, isInGroup) {
			continue
		}
		// A chip may have only its own distortion, with the projection's name in the parent.
		keepsTypes := i == 0 && own.Value("CTYPE1") == nil
		parent = slices.DeleteFunc(parent, func(card fits.Card) bool {
			return isInGroup(card) && (!keepsTypes || !strings.HasPrefix(card.Key, "CTYPE"))
		})
	}
	return slices.Concat(own, parent)
}
