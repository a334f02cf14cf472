package lrca_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/lambdarca/lrca"
)

// BenchmarkDraw times one 63×63 PSF on one thread, each with its own position and SED or colour.
// LRCA_BENCH_MODEL names the model.
func BenchmarkDraw(b *testing.B) {
	m := must(lrca.ReadModel(cmp.Or(os.Getenv("LRCA_BENCH_MODEL"), golden)))
	random, nodes, used := rand.New(rand.NewPCG(1, 2)), m.WavelengthNM(), m.Stars()
	targets := make([]lrca.Target, 100)
	for i := range targets {
		slope, photons := 3*random.NormFloat64(), make([]float32, len(nodes))
		for v, nm := range nodes {
			photons[v] = float32(math.Pow(nm/nodes[0], slope) * (0.8 + 0.4*random.Float64()))
		}
		near := used[random.IntN(len(used))]
		targets[i] = lrca.Target{Chip: near.Chip, X: near.X + random.Float64(), Y: near.Y, SED: lrca.SED{WavelengthNM: nodes, Photons: photons}}
	}
	b.Run("SED", func(b *testing.B) { benchmarkDraw(b, m, targets, func() {}) })
	if passband := m.Passband(); passband != nil && passband.Colours != nil {
		b.Run("colour", func(b *testing.B) {
			benchmarkDraw(b, m, targets, func() {
				for i := range targets {
					photons := must(passband.Colours.ComputeSED(1.2 * random.Float64()))
					targets[i].SED = lrca.SED{WavelengthNM: passband.Colours.WavelengthNM, Photons: photons}
				}
			})
		})
	}
}

func benchmarkDraw(b *testing.B, m *lrca.Model, targets []lrca.Target, setSpectra func()) {
	options, stamps := lrca.DrawOptions{Size: 63, Oversample: 3, Threads: 1}, make([]float32, len(targets)*63*63)
	must(m.Draw(targets[0], options))
	for b.Loop() {
		setSpectra()
		if err := m.DrawAll(b.Context(), stamps, targets, options); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/1e3/float64(b.N*len(targets)), "µs/PSF")
}
