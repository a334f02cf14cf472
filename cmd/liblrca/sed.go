//go:build cgo

package main

import (
	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/sed"
)

func init() {
	register("sed", binSpectra)
	register("read_sed", readSEDs)
}

type sedKeywords struct {
	lrca.SEDOptions
	Model uintptr `json:"model"` // supplies the passband, unless 0
	// Values are those of the option named Key, one for each spectrum.
	Key    string   `json:"key"`
	Values []string `json:"values"`
}

func readSEDs(c *call, k sedKeywords) (any, error) {
	if k.Model != 0 {
		k.Passband = lookupModel(k.Model).Passband()
	}
	nodes, photons, err := catalog.ReadSEDs(k.SEDOptions, len(k.Values), func(o *lrca.SEDOptions, i int) {
		*map[string]*string{"sed": &o.SED, "spectral_type": &o.SpectralType, "temperature": &o.Temperature, "colour": &o.Colour}[k.Key] = k.Values[i]
	})
	attach(c, nodes)
	attach(c, photons)
	return nil, err
}

// binSpectra bins spectra to the nodes of a bandpass. The arrays are pairs of wavelengths
// and values: the throughput, then each spectrum in photons.
func binSpectra(c *call, _ struct{}) (any, error) {
	curve := func(i int) (sed.Curve, error) { return sed.NewCurve(array[float64](c, 2*i), array[float64](c, 2*i+1)) }
	throughput, err := curve(0)
	if err != nil {
		return nil, err
	}
	band, err := sed.NewBand(throughput)
	if err != nil {
		return nil, err
	}
	var all []float32
	for i := 1; i < len(c.arrays)/2; i++ {
		photons, err := curve(i)
		if err != nil {
			return nil, err
		}
		binned, err := band.BinSpectrum(photons)
		if err != nil {
			return nil, err
		}
		all = append(all, binned...)
	}
	attach(c, band.NodesNM)
	attach(c, all)
	return nil, nil
}
