package report

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"html/template"
	"image"
	"image/png"
	"math"
	"slices"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/figure"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/star"
)

const (
	typicalStars, worstStars = 6, 3
	residualSigmas           = 5
	dropPictures             = 9    // for each reason
	dropRows                 = 1000 // likewise
)

type gallery struct {
	Title string
	Stars []example
}

type example struct {
	diag.Star
	Data, Model, Residual template.URL
}

type planePicture struct {
	Plane
	Picture template.URL
}

// drop lists the stars that were dropped for one reason.
type drop struct {
	diag.Reason
	Pictures []example
	Rows     []*star.Star
}

func dataURL(picture image.Image) template.URL {
	var file bytes.Buffer
	_ = png.Encode(&file, picture) // writing to a buffer cannot fail
	return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes()))
}

func light(stamp []float32, nx int) template.URL {
	_, peak := linalg.Bounds(stamp)
	return dataURL(figure.Light(stamp, nx, peak))
}

// examples picks stars from bright to faint, reserved ones if there are enough, and the worst fitted of all.
func (r *Report) examples() []gallery {
	var measured, reserved []int
	for i, s := range r.Stars {
		if s.Measurement != nil {
			measured = append(measured, i)
			if s.Status == model.StatusReserved {
				reserved = append(reserved, i)
			}
		}
	}
	pool, title := reserved, "Reserved stars, bright to faint"
	if len(reserved) < typicalStars {
		pool, title = measured, "Stars, bright to faint"
	}
	slices.SortFunc(pool, func(a, b int) int { return cmp.Compare(r.Stars[a].Magnitude, r.Stars[b].Magnitude) })
	typical := r.gallery(title, subsample(pool, typicalStars))
	slices.SortFunc(measured, func(a, b int) int { return cmp.Compare(r.Stars[b].ChiSquared, r.Stars[a].ChiSquared) })
	return []gallery{typical, r.gallery("The worst fitted", measured[:min(worstStars, len(measured))])}
}

// subsample returns at most n evenly spaced items, with the first and the last.
func subsample[T any](items []T, n int) []T {
	if len(items) <= n {
		return items
	}
	picked := make([]T, n)
	for i := range picked {
		picked[i] = items[i*(len(items)-1)/(n-1)]
	}
	return picked
}

func (r *Report) gallery(title string, stars []int) gallery {
	g, nx := gallery{Title: title}, r.Set().Nx
	for _, i := range stars {
		data, psf, variance := r.Stamps(i)
		pulls := make([]float32, len(data))
		for j := range pulls {
			pulls[j] = (data[j] - psf[j]) / float32(math.Sqrt(float64(variance[j])))
		}
		_, peak := linalg.Bounds(psf)
		g.Stars = append(g.Stars, example{r.Stars[i], dataURL(figure.Light(data, nx, peak)), dataURL(figure.Light(psf, nx, peak)),
			dataURL(figure.Signed(pulls, nx, residualSigmas))})
	}
	return g
}

func newPlanePictures(planes []Plane) (pictures []planePicture) {
	for _, plane := range planes {
		pictures = append(pictures, planePicture{plane, light(plane.samples, bandSide)})
	}
	return pictures
}

func (r *Report) drops() []drop {
	drops, byStatus := make([]drop, len(r.Dropped)), map[string]*drop{}
	for i, reason := range r.Dropped {
		drops[i].Reason, byStatus[reason.Status] = reason, &drops[i]
	}
	for i, s := range r.Stars {
		d, source := byStatus[s.Status], &r.Set().Stars[i]
		if d == nil || len(d.Rows) == dropRows {
			continue
		}
		if d.Rows = append(d.Rows, source); len(d.Pictures) < dropPictures && len(source.Stamp) > 0 {
			d.Pictures = append(d.Pictures, example{Star: s, Data: light(source.Stamp, r.Set().Nx)})
		}
	}
	return drops
}
