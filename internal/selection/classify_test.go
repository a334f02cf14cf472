package selection

import (
	"math/rand/v2"
	"testing"
)

// population describes sources by their log width above that of the PSF, and the scatter of their ellipticity.
type population struct {
	count              int
	isStar             bool
	fwhm               float64
	drawSize           func(random *rand.Rand, x float64) float64
	ellipticityScatter float64
}

func newStars(count int, size, scatter float64) population {
	return population{count, true, 4, func(random *rand.Rand, _ float64) float64 { return size + scatter*random.NormFloat64() }, 0}
}

func newGalaxies(count int, minSize, maxSize, ellipticityScatter float64) population {
	return population{count, false, 5, func(random *rand.Rand, _ float64) float64 { return minSize + (maxSize-minSize)*random.Float64() }, ellipticityScatter}
}

// simulateChip returns candidates whose ID says whether they are stars. The PSF's log width grows by trend across the chip.
func simulateChip(random *rand.Rand, trend float64, populations []population) (list []*candidate) {
	for _, p := range populations {
		for range p.count {
			c := &candidate{snr: 50 + 500*random.Float64(), fwhm: p.fwhm}
			c.X, c.Y = 1000*random.Float64(), 1000*random.Float64()
			c.shape = shapeVector{0.9 + trend*c.X/1000 + p.drawSize(random, c.X), p.ellipticityScatter * random.NormFloat64(), p.ellipticityScatter * random.NormFloat64()}
			for axis := range c.shape {
				c.shape[axis] += (0.005 + 1/c.snr) * random.NormFloat64()
			}
			if p.isStar {
				c.ID = "star"
			}
			list = append(list, c)
		}
	}
	return list
}

func TestClassify(t *testing.T) {
	hotPixels := population{60, false, 1.5, func(random *rand.Rand, _ float64) float64 { return -0.8 + 0.02*random.NormFloat64() }, 0.02}
	undersampled := newStars(40, -0.8, 0.02)
	undersampled.fwhm = 1.5
	similarGalaxies := newStars(400, 0.15, 0.035)
	similarGalaxies.isStar, similarGalaxies.ellipticityScatter = false, 0.035
	step := newStars(150, 0, 0)
	step.drawSize = func(_ *rand.Rand, x float64) float64 { return 0.1 * float64(int(x/500)) }
	for name, c := range map[string]struct {
		trend float64
		chips [][]population
	}{
		"hot pixels":                    {0.05, [][]population{{hotPixels, newStars(40, 0, 0), newGalaxies(80, 0.1, 0.6, 0.1)}}},
		"undersampled stars":            {0.05, [][]population{{undersampled, newGalaxies(200, -0.6, 0, 0.06)}}},
		"few stars, similar galaxies":   {0.1, [][]population{{newStars(18, 0, 0), similarGalaxies}}},
		"only similar galaxies":         {0.1, [][]population{{similarGalaxies}}},
		"few stars, round galaxies":     {0, [][]population{{newStars(13, 0, 0), newGalaxies(147, 0.075, 0.25, 0)}}},
		"the same with a trend":         {0.1, [][]population{{newStars(25, 0, 0), newGalaxies(147, 0.1, 0.3, 0)}}},
		"stars with scattered sizes":    {0.05, [][]population{{newStars(150, 0, 0.025)}}},
		"a step in size":                {0, [][]population{{step}}},
		"chips of different seeing":     {0, [][]population{{newStars(40, 0, 0)}, {newStars(20, 0.3, 0), newGalaxies(40, 0.4, 0.8, 0.1)}}},
		"a chip that has only galaxies": {0, [][]population{{newStars(40, 0, 0)}, {newGalaxies(60, 0.15, 0.6, 0.08)}}},
	} {
		for seed := range uint64(3) {
			random := rand.New(rand.NewPCG(seed, 1))
			var chips [][]*candidate
			for _, populations := range c.chips {
				chips = append(chips, simulateChip(random, c.trend, populations))
			}
			classify(chips)
			var starCount, selectedStars, selectedOthers int
			for _, list := range chips {
				for _, c := range list {
					if c.ID == "star" {
						starCount++
					}
					if c.ID == "star" && !isRejected(c) {
						selectedStars++
					} else if !isRejected(c) {
						selectedOthers++
					}
				}
			}
			if 4*selectedStars < 3*starCount || 3*selectedOthers > starCount {
				t.Errorf("%s, seed %d: selected %d of %d stars, and %d others", name, seed, selectedStars, starCount, selectedOthers)
			}
		}
	}
}
