//go:build cgo

package main

import (
	"errors"
	"math"
	"slices"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/report"
	"github.com/lambdarca/lrca/wcs"
)

func init() {
	register("exposure", selectExposure)
	register("coadd", drawCoadd)
	register("coadd_shapes", measureCoadd)
}

// describeSeries returns the exposures and modes of a model, which are none unless it is a series.
func describeSeries(model *lrca.Model) *report.Series {
	series := lrca.GetSeries(model)
	if series == nil {
		return &report.Series{}
	}
	return report.NewSeries(series.Exposures(), series.Modes())
}

func lookupSeries(handle uintptr) (*lrca.Series, error) {
	series := lrca.GetSeries(lookupModel(handle))
	if series == nil {
		return nil, errors.New("the model is of one exposure; fit a series with series=True")
	}
	return series, nil
}

type exposureKeywords struct {
	Model  uintptr `json:"model"`
	Number int     `json:"number"`
}

// selectExposure attaches the bytes of the model of one exposure.
func selectExposure(c *call, keywords exposureKeywords) (any, error) {
	series, err := lookupSeries(keywords.Model)
	if err != nil {
		return nil, err
	}
	model, err := series.Model(keywords.Number)
	if err != nil {
		return nil, err
	}
	return nil, attachModel(c, model)
}

type coaddKeywords struct {
	sampling
	Header           string    `json:"header"` // the cards of the coadd's WCS, or empty
	PixelScaleArcsec float64   `json:"pixel_scale"`
	Weights          []float64 `json:"weights"`
}

// forEachTarget runs a task for the call's targets, whose x and y are RA and Dec, once prepare has seen their number.
// In an array, a target that no exposure covers is no error.
func (k coaddKeywords) forEachTarget(c *call, prepare func(count int, o lrca.CoaddOptions), task func(i int, series *lrca.Series, t lrca.CoaddTarget, o lrca.CoaddOptions) error) error {
	series, err := lookupSeries(uintptr(k.Model))
	o := lrca.CoaddOptions{PixelScaleArcsec: k.PixelScaleArcsec, Weights: k.Weights, DrawOptions: k.options()}
	if err == nil && k.Header != "" {
		o.Grid, err = wcs.Parse(fits.ParseHeader(k.Header))
	}
	if err == nil {
		o, err = series.ResolveCoadd(o)
	}
	if err != nil {
		return err
	}
	targets, err := k.readTargets(c)
	if err != nil {
		return err
	}
	prepare(len(targets), o)
	return parallel.Try(c.ctx, o.Threads, len(targets), func(_, i int) error {
		t := targets[i]
		err := task(i, series, lrca.CoaddTarget{RA: t.X, Dec: t.Y, WavelengthNM: t.WavelengthNM, SED: t.SED}, o)
		if errors.Is(err, lrca.ErrOffChips) && len(targets) > 1 {
			return nil
		}
		return err
	})
}

// drawCoadd attaches the targets' PSFs, and returns their size. One that no exposure covers is NaN.
func drawCoadd(c *call, keywords coaddKeywords) (any, error) {
	var samples []float32
	size := 0
	err := keywords.forEachTarget(c, func(count int, o lrca.CoaddOptions) {
		size, samples = o.Size, slices.Repeat([]float32{float32(math.NaN())}, count*o.Size*o.Size)
	}, func(i int, series *lrca.Series, t lrca.CoaddTarget, o lrca.CoaddOptions) error {
		stamp, err := series.DrawCoadd(c.ctx, t, o)
		copy(samples[i*size*size:], stamp.Samples)
		return err
	})
	attach(c, samples)
	return size, err
}

// measureCoadd attaches the shapes of the targets' PSFs.
func measureCoadd(c *call, keywords coaddKeywords) (any, error) {
	var rows [][]float64
	err := keywords.forEachTarget(c, func(count int, _ lrca.CoaddOptions) { rows = make([][]float64, count) },
		func(i int, series *lrca.Series, t lrca.CoaddTarget, o lrca.CoaddOptions) error {
			shapes, err := series.MeasureCoadd(c.ctx, t, o)
			rows[i] = appendShapes(nil, shapes)
			return err
		})
	attach(c, slices.Concat(rows...))
	return nil, err
}
