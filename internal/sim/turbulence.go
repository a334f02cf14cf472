package sim

import (
	"math"
	"math/rand/v2"
)

// Turbulence is the short-range variation of the seeing in a short exposure. Its covariance
// is a Matérn kernel of order 3/2, stretched along the wind.
type Turbulence struct {
	Size, Shear  float64 // rms of the relative width, and of each component of the shear, which is half the ellipticity
	LengthPixels float64 // the correlation length across the wind
	AxisRatio    float64 // the length along the wind over that across it; 0 means 1
	WindDeg      float64 // from the field's +x towards +y. Each exposure of a series draws its own
}

// roughField is a stationary random function on the unit square, of mean 0 and variance 1:
// a sum of plane waves whose wave vectors are drawn from its power spectrum.
type roughField []struct{ kx, ky, phase float64 }

func newRoughField(random *rand.Rand, t Turbulence, sidePixels float64) roughField {
	const waveCount, degreesOfFreedom = 200, 3 // the spectrum of Matérn ν is Student's t with 2ν degrees of freedom
	if t.Size == 0 && t.Shear == 0 {
		return nil
	}
	f, toField := make(roughField, waveCount), newRotation(t.WindDeg*math.Pi/180)
	for i := range f {
		chiSquared := 0.0
		for range degreesOfFreedom {
			chiSquared += math.Pow(random.NormFloat64(), 2)
		}
		k := sidePixels / t.LengthPixels / math.Sqrt(chiSquared/degreesOfFreedom)
		f[i].kx, f[i].ky = toField.apply(k*random.NormFloat64()/max(t.AxisRatio, 1), k*random.NormFloat64())
		f[i].phase = 2 * math.Pi * random.Float64()
	}
	return f
}

func (f roughField) at(u, v float64) (sum float64) {
	for _, wave := range f {
		sum += math.Cos(wave.kx*u+wave.ky*v+wave.phase) * math.Sqrt(2/float64(len(f)))
	}
	return sum
}

// Coadd makes the PSF the mean of those of several inputs, each with its own seeing. The first
// covers the field, and each other one a shifted square, at whose edges the PSF jumps. The noise stays uniform.
type Coadd struct {
	Inputs      int     // 0 for a single exposure
	SizeScatter float64 // rms of the logarithm of an input's width
	Shear       float64 // rms of each component of an input's shear
}

// coaddInput is one exposure of a coadd: the offset of its square, and its seeing relative to the mean.
type coaddInput struct{ du, dv, logWidth, g1, g2 float64 }

func (c Coadd) drawInputs(random *rand.Rand) []coaddInput {
	inputs := make([]coaddInput, max(c.Inputs, 1))
	for i := range inputs[:c.Inputs] {
		in := &inputs[i]
		in.logWidth, in.g1, in.g2 = c.SizeScatter*random.NormFloat64(), c.Shear*random.NormFloat64(), c.Shear*random.NormFloat64()
		if i > 0 {
			in.du, in.dv = 1.2*random.Float64()-0.6, 1.2*random.Float64()-0.6
		}
	}
	return inputs
}

func (in coaddInput) covers(at site) bool {
	return in.du == 0 && in.dv == 0 || max(math.Abs(at.u-0.5-in.du), math.Abs(at.v-0.5-in.dv)) <= 0.5
}
