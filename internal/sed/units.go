package sed

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/internal/table"
)

// Units are what the user says of files that state none. Either may be empty.
type Units struct {
	Wavelength string // nm, angstrom or um
	Flux       string // flambda, fnu or photons
}

// unitTable maps the patterns of units, in lower case, to their values.
type unitTable map[*regexp.Regexp]float64

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")$") }

const lengthUnit = `(?:aa?|å|ang|angstroms?|0\.1nm|nm|[uµμ]m|microns?)`

var (
	// nanometres are the lengths of wavelength units.
	nanometres = unitTable{
		whole(`nm|nanomet(?:er|re)s?`): 1,
		whole(`aa?|å|ang|[aå]ngstr(?:o|ö|oe)ms?|0\.1 ?nm|(?:1e-10|10\*\*-10|10-10) ?m`): 0.1,
		whole(`[uµμ]m|microns?|micromet(?:er|re)s?`):                                    1000,
		whole(`m|met(?:er|re)s?`):                                                       1e9,
	}
	// photonPowers are the powers of λ that turn a flux into photons per wavelength.
	photonPowers = unitTable{
		whole(`n?f_?(?:lam|lambda|λ)|(?:.*erg|w).*(?:[/. (]` + lengthUnit + `\b.*|/å.*)`): 1,
		whole(`f_?(?:nu|ν)|.*\b[munµk]?jy|(?:.*erg|w).*hz.*`):                             -1,
		whole(`f?photons?|photlam|ph.*[/. (]` + lengthUnit + `\b.*`):                      0,
		whole(`photnu|ph.*hz.*`): -2,
	}
)

// lookup returns the value of a unit, or NaN.
func (t unitTable) lookup(label string) float64 {
	label = strings.ToLower(strings.TrimSpace(label))
	for pattern, value := range t {
		if pattern.MatchString(label) {
			return value
		}
	}
	return math.NaN()
}

// quantity is a kind of unit, with the option that sets it. Its methods return NaN for an unknown value.
type quantity struct {
	list                  unitTable
	statement             *regexp.Regexp // captures the unit in a comment
	noun, option, choices string
}

// newStatement matches the likes of `"lambda" is in Angstroms`, `WAVELENGTH_UNIT AA` and `flux (Jy)`, and
// not `central wavelength: 550 nm`.
func newStatement(nouns string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|[^a-z])(?:` + nouns + `)(?:[\s_"':=(\[]+(?:is|are|given|in|units?|of|vacuum|air))*[\s"':=(\[]+([^\s"',;()\[\]]+)`)
}

var (
	wavelengthStatement = newStatement(`wavelengths?|wave|lambda|λ`)

	bandWavelength     = quantity{nanometres, wavelengthStatement, "wavelength unit", "SEDOptions.BandpassUnit", "nm, angstrom or um"}
	spectrumWavelength = quantity{nanometres, wavelengthStatement, "wavelength unit", "SEDOptions.SEDUnit", "nm, angstrom or um"}
	spectrumFlux       = quantity{photonPowers, newStatement(`flux(?:es| density)?`), "flux convention", "SEDOptions.FluxUnit", "flambda, fnu or photons"}
)

// firstKnown returns the first value that is not NaN, or NaN.
func firstKnown(values ...float64) float64 {
	if i := slices.IndexFunc(values, func(v float64) bool { return !math.IsNaN(v) }); i >= 0 {
		return values[i]
	}
	return math.NaN()
}

func (q quantity) parseOption(text string) (float64, error) {
	value := q.list.lookup(text)
	if math.IsNaN(value) && text != "" {
		return 0, fmt.Errorf("%s is %q; give %s", q.option, text, q.choices)
	}
	return value, nil
}

// findStated reads a column's unit, or its name, as in flux_fnu or wavelength_nm.
func (q quantity) findStated(c *table.Column) float64 {
	return firstKnown(q.list.lookup(c.Unit), q.list.lookup(c.Name), q.list.lookup(c.Name[strings.LastIndexAny(c.Name, "_ ")+1:]))
}

// findInComments returns the unit that comments state, if they state exactly one.
func (q quantity) findInComments(comments []string) float64 {
	var values []float64
	for _, line := range comments {
		for _, match := range q.statement.FindAllStringSubmatch(line, -1) {
			if value := q.list.lookup(strings.TrimSuffix(match[1], ".")); !math.IsNaN(value) && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
	}
	if len(values) != 1 {
		return math.NaN()
	}
	return values[0]
}

// checkAgreement refuses an option that contradicts the value that column c states.
func (q quantity) checkAgreement(stated float64, option string, c *table.Column) error {
	if value := q.list.lookup(option); value != stated && !math.IsNaN(value+stated) {
		return fmt.Errorf("its %s is %s, which contradicts %s=%s; omit the option, or correct the file", q.noun, cmp.Or(c.Unit, c.Name), q.option, option)
	}
	return nil
}

// resolve returns the value that column c states, else that of the option.
func (q quantity) resolve(stated float64, option string, c *table.Column) (float64, error) {
	value, err := q.parseOption(option)
	return firstKnown(stated, value), cmp.Or(err, q.checkAgreement(stated, option, c))
}

func (q quantity) ambiguous() error {
	return fmt.Errorf("its %s is ambiguous; pass %s %s", q.noun, q.option, q.choices)
}

// findStatedScale returns the length in nm of the unit that the wavelength column states. An unknown one needs the option.
func (p Points) findStatedScale(q quantity, option string) (float64, error) {
	scale := q.findStated(p.Wavelength)
	if math.IsNaN(scale) && p.Wavelength.Unit != "" && option == "" {
		return 0, fmt.Errorf("its wavelengths are in %q; give them in %s, and pass %s", p.Wavelength.Unit, q.choices, q.option)
	}
	return scale, nil
}

// listScales returns the lengths in nm of the possible wavelength units: the one that comments state, else the usual ones.
func listScales(comments []string, isPossible func(scale float64) bool) []float64 {
	if stated := spectrumWavelength.findInComments(comments); isPossible(stated) {
		return []float64{stated}
	}
	return slices.DeleteFunc([]float64{0.1, 1, 1000}, func(scale float64) bool { return !isPossible(scale) })
}
