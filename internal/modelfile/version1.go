package modelfile

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/model"
)

// Version 1 is released, so nothing in this file may change its meaning.

// scalar ties a card of the ATOMS header to a parameter.
type scalar struct {
	key     string
	value   *float64
	comment string
}

func listScalarsV1(p *model.Params) []scalar {
	return []scalar{
		{"STEP", &p.Grid.StepPx, "[pixel] spacing of the atoms' samples at WAVEREF"},
		{"WAVEREF", &p.Grid.ReferenceNM, "[nm] reference wavelength; 0 if none"},
		{"EXPONENT", &p.Grid.Exponent, "size goes as wavelength to this power"},
		{"REFRACX", &p.Grid.RefractionPx[0], "[pixel] factor of (WAVEREF/wavelength)**2 - 1"},
		{"REFRACY", &p.Grid.RefractionPx[1], "[pixel] the same along y"},
		{"WAVEMIN", &p.Band.MinNM, "[nm] blue end of the band; 0 if none"},
		{"WAVEMAX", &p.Band.MaxNM, "[nm] red end of the band"},
		{"WARP", &p.Band.Warp, "t is linear in wavelength to this power"},
		{"GAMMA", &p.Path.Gamma, "[sample**2] entropic regularisation"},
		{"REACH", &p.Path.Reach, "[sample] reach of unbalanced transport"},
		{"DIFFUSE", &p.Detector.Diffusion, "[pixel**2] variance of the detector's blur"},
		{"DIFFTAIL", &p.Detector.Tail, "relative variance of DIFFUSE"},
		{"COUPLEX", &p.Detector.CouplingX, "fraction read by each neighbour along x"},
		{"COUPLEY", &p.Detector.CouplingY, "the same along y"},
		{"COUPLED", &p.Detector.CouplingDiagonal, "the same on the diagonals"},
		{"FIELDX0", &p.Field.Min[0], "[pixel] minimum x of the field"},
		{"FIELDX1", &p.Field.Max[0], "[pixel] maximum x"},
		{"FIELDY0", &p.Field.Min[1], "[pixel] minimum y"},
		{"FIELDY1", &p.Field.Max[1], "[pixel] maximum y"},
		{"FIELDELL", &p.Field.Width, "[pixel] width of the landmarks' affinity"},
	}
}

// checksumV1 is the CRC-32 of a part's numbers, little-endian.
func checksumV1(p *model.Params) uint32 {
	numbers := []float64{float64(p.Path.Iterations)}
	for _, s := range listScalarsV1(p) {
		numbers = append(numbers, *s.value)
	}
	for _, landmark := range p.Field.Landmarks {
		numbers = append(numbers, landmark[:]...)
	}
	// Writing these types to a hash cannot fail.
	hash := crc32.NewIEEE()
	_ = binary.Write(hash, binary.LittleEndian, slices.Concat(numbers, p.Field.Weights.Clone().Data, p.Alpha.Clone().Data))
	_ = binary.Write(hash, binary.LittleEndian, p.Atoms.Clone().Data)
	return hash.Sum32()
}

func decodeV1(file *fits.File) (*Contents, error) {
	return readContents(file, func(r *partReader) Part {
		part := r.readPart(listScalarsV1)
		r.verifyChecksum(func() uint32 { return checksumV1(part.Params) })
		return part
	})
}
