package modelfile

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

// Version 2 adds the further terms, and extends the checksums to all that affects a drawn PSF.

// termImage, numbered from 1, holds the bytes of a term's basis.
const termImage = "TERM"

// encodedTerm is a term as the file stores it.
type encodedTerm struct {
	name string
	data []byte
}

// listScalarsV2 returns the scalars that are written, read and covered by the checksum. A new one is appended here.
func listScalarsV2(p *model.Params) []scalar {
	return append(listScalarsV1(p),
		scalar{"BRIGHTER", &p.BrighterFatter, "brighter-fatter strength per unit of flux"},
		scalar{"JACOBIAN", &p.Distorted, "1 if the WCS scales and shears a mosaic's PSF"})
}

// checksumPartV2 continues checksumV1 over the rest of a part.
func checksumPartV2(part Part, terms []encodedTerm) uint32 {
	p := part.Params
	text := fmt.Appendf(nil, "%d %q %d", part.Chip, p.Path.Name, p.Grid.Size)
	for _, s := range listScalarsV2(p) {
		text = fmt.Appendf(text, " %s=%v", s.key, *s.value)
	}
	for _, xy := range p.ExposureRefractionPx {
		text = fmt.Appendf(text, " %v", xy)
	}
	for _, term := range terms {
		text = fmt.Appendf(text, " %q=%s", term.name, term.data)
	}
	return crc32.Update(checksumV1(p), crc32.IEEETable, text)
}

// checksumSharedV2 is the CRC-32 of what the parts share. The order of a WCS's cards does not enter.
func checksumSharedV2(c *Contents) uint32 {
	text := fmt.Appendf(nil, "%t %d %v %v", c.PerChip, len(c.Parts), c.PixelScaleArcsec, c.WavelengthNM)
	if c.Passband != nil {
		text = fmt.Appendf(text, " %v %v", c.Passband.Throughput, c.Passband.Colours)
	}
	for _, e := range c.Exposures {
		text = fmt.Appendf(text, " %d", len(e.Chips))
	}
	for _, chip := range c.listAllChips() {
		if chip == (star.Chip{}) { // alone, it is not stored
			continue
		}
		text = fmt.Appendf(text, " %d %d %d %v", chip.ID, chip.Nx, chip.Ny, chip.Gain)
		if chip.WCS == nil {
			continue
		}
		stored, _ := chip.WCS.Header().Encode() // star.WriteChips reports the error
		cards := fits.ParseHeader(stored)
		slices.SortFunc(cards, func(a, b fits.Card) int { return cmp.Compare(a.Key, b.Key) })
		for _, card := range cards {
			text = fmt.Appendf(text, " %s=%v", card.Key, card.Value)
		}
	}
	return crc32.ChecksumIEEE(text)
}

func decodeV2(file *fits.File) (*Contents, error) {
	c, err := readContents(file, readPartV2)
	if err == nil {
		c.Passband, err = star.ReadPassband(file, c.WavelengthNM)
	}
	if err == nil {
		err = readSeries(file, c)
	}
	if err == nil && int(checksumSharedV2(c)) != file.Primary().IntOr(checksumKey, -1) {
		return nil, fmt.Errorf("%s: the chips, wavelengths, passband or pixel scale do not match their checksum", file.Name)
	}
	return c, err
}

func readPartV2(r *partReader) Part {
	part := r.readPart(listScalarsV2)
	if r.find(refractionTable) != nil {
		for _, xy := range r.readRows(refractionTable, "XY", 2) {
			part.Params.ExposureRefractionPx = append(part.Params.ExposureRefractionPx, [2]float64(xy))
		}
	}
	var terms []encodedTerm
	for i := 1; r.find(fits.Nth(termImage, i)) != nil; i++ {
		name := fits.Nth(termImage, i)
		term := encodedTerm{name: r.find(name).Header.Text("BASIS")}
		term.data = r.readBytes(name)
		terms = append(terms, term)
	}
	r.verifyChecksum(func() uint32 { return checksumPartV2(part, terms) })
	part.Params.Posterior = r.readPosterior()
	for i := 0; i < len(terms) && r.err == nil; i++ {
		term, err := basis.Decode(terms[i].name, terms[i].data)
		if err != nil {
			r.err = fmt.Errorf("%s: %w (%w); upgrade lrca", r.file.Name, ErrNewer, err)
		}
		part.Params.Terms = append(part.Params.Terms, term)
	}
	return part
}
