package fit

import (
	"slices"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/optics"
	"github.com/lambdarca/lrca/internal/sim"
	"github.com/lambdarca/lrca/internal/spectral"
	"github.com/lambdarca/lrca/star"
)

// observatory is a simulated telescope with its stars and its true pupil.
type observatory struct {
	*sim.Telescope
	set   *star.Set
	pupil optics.Pupil
}

func newObservatory(tb testing.TB, setup sim.Setup) *observatory {
	telescope, err := sim.New(setup)
	if err != nil {
		tb.Fatal(err)
	}
	set, _ := telescope.Stars()
	mask, n := telescope.Mask()
	return &observatory{telescope, set, optics.Pupil{Amplitude: linalg.AsMat(mask, n, n), DiameterM: setup.Pupil.DiameterM}}
}

func smallObservatory(tb testing.TB) *observatory {
	setup := sim.Talk()
	setup.Stars, setup.StampSize, setup.Band = 20, 12, sim.Band{MinNM: 650, MaxNM: 850, Nodes: 3}
	setup.Aberrations = sim.Aberrations{RMSNM: 60, Varying: 0.4, Cycles: 0.15, LastNoll: 11}
	return newObservatory(tb, setup)
}

// fromTruth returns the pupil with the true wavefront as its start.
func (o *observatory) fromTruth() *optics.Pupil {
	p := o.pupil
	p.Start = func(at basis.Point) []float64 {
		return append(make([]float64, sim.FirstNoll-1), o.WavefrontNM(at[0], at[1])...)
	}
	return &p
}

// galaxyError fits the stars, and returns the error in percent of galaxies' PSFs.
func (o *observatory) galaxyError(tb testing.TB, pupil *optics.Pupil, galaxies int) (float64, *model.Record) {
	params, record := o.fit(tb, Options{Pupil: pupil})
	if record.Zernikes != nil {
		o.checkErrorBars(tb, params)
	}
	return sim.Compare(o.draw(tb, params, o.Targets(sim.GalaxyKind, galaxies))).Pix, record
}

func hasNote(record *model.Record, text string) bool {
	return slices.ContainsFunc(record.Notes, func(note string) bool { return strings.Contains(note, text) })
}

func TestPupilAcceptedOrRejected(t *testing.T) {
	o := smallObservatory(t)
	plain, _ := o.galaxyError(t, nil, 12)
	got, record := o.galaxyError(t, o.fromTruth(), 12)
	if !(got < 0.8*plain) || record.Zernikes == nil || !hasNote(record, "The pupil was used") {
		t.Errorf("the error is %.2f%% with the pupil and %.2f%% without; notes %q", got, plain, record.Notes)
	}
	if slices.ContainsFunc(record.Stars, func(s model.StarRecord) bool { return s.Status == model.StatusReserved }) {
		t.Error("a held-out star was left reserved")
	}
	for _, factor := range []float64{0.1, 0.75} {
		wrong := o.fromTruth()
		wrong.DiameterM *= factor
		wrong.Amplitude = linalg.NewMat[float32](16, 16)
		linalg.Fill(wrong.Amplitude.Data[5*16:11*16], 1)
		if got, record := o.galaxyError(t, wrong, 12); got != plain || record.Zernikes != nil || !hasNote(record, "The pupil was not used") {
			t.Errorf("the error is %.2f%% with a slit of %g m and %.2f%% without; notes %q", got, wrong.DiameterM, plain, record.Notes)
		}
	}
}

func TestPupilMissingOptions(t *testing.T) {
	for want, modify := range map[string]func(*star.Set, *Options){
		"pass PupilOptions.PixelScaleArcsec": func(set *star.Set, _ *Options) { set.PixelScaleArcsec = 0 },
		"pass PupilOptions.WavelengthNM": func(set *star.Set, _ *Options) {
			set.WavelengthNM = nil
			for k := range set.Stars {
				set.Stars[k].SED = nil
			}
		},
		"is for stars without SEDs":           func(_ *star.Set, opts *Options) { opts.Pupil.WavelengthNM = 700 },
		"leave out FitOptions.Transport=none": func(_ *star.Set, opts *Options) { opts.Transport = spectral.None },
	} {
		o := smallObservatory(t)
		opts := Options{Pupil: &o.pupil}
		modify(o.set, &opts)
		if _, _, err := Run(t.Context(), o.set, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// BenchmarkTwentyTelescopes checks that the search finds the best minimum. It counts the telescopes,
// of 50 to 100 nm rms, whose galaxy error is within 1.1× of that of a start at the true wavefront.
func BenchmarkTwentyTelescopes(b *testing.B) {
	const telescopes = 20
	found, ratios := 0, make([]float64, telescopes)
	for b.Loop() {
		found = 0
		for i := range telescopes {
			setup := sim.Talk()
			setup.Seed, setup.Aberrations.RMSNM = uint64(i+1), 50+50*float64(i)/(telescopes-1)
			o := newObservatory(b, setup)
			searched, _ := o.galaxyError(b, &o.pupil, 60)
			best, _ := o.galaxyError(b, o.fromTruth(), 60)
			if ratios[i] = searched / best; ratios[i] <= 1.1 {
				found++
			}
		}
	}
	b.ReportMetric(float64(found), "found")
	b.ReportMetric(slices.Max(ratios), "worst-ratio")
	if b.Logf("ratios %.2f", ratios); found < telescopes-1 {
		b.Errorf("only %d of %d telescopes came within 1.1×", found, telescopes)
	}
}
