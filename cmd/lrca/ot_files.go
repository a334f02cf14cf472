package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lambdarca/lrca/internal/npy"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/options"
	"github.com/lambdarca/lrca/ot"
)

// otPair names two measures and their geometry.
type otPair struct {
	A      string   `arg:"" help:"An image as a .npy file; masses, with --costs; or a row for each point, with --points."`
	B      string   `arg:"" help:"The second measure, likewise."`
	Costs  string   `placeholder:"C.npy" xor:"geometry" help:"Costs from each mass of A (rows) to each of B (columns)."`
	Points bool     `xor:"geometry" help:"A and B are point clouds."`
	Masses []string `placeholder:"A.npy,B.npy" help:"The points' masses. The default is equal masses that sum to 1."`
}

type otProblem struct {
	geometry ot.Geometry
	measures [][]float64
	shape    []int // of a measure on the targets
}

func (p *otPair) checkOutput(guard options.Output, path string) error {
	return output.Check(guard, path, output.NPY, append([]string{p.A, p.B, p.Costs}, p.Masses...)...)
}

// prepare checks the options and reads the pair.
func (p *otPair) prepare(flags *entropicFlags, mayBeExact bool) (*otProblem, ot.Options, error) {
	o, err := flags.options(mayBeExact)
	if err != nil {
		return nil, o, err
	}
	problem, err := p.read()
	return problem, o, err
}

func (p *otPair) read() (*otProblem, error) {
	if p.Masses != nil && (!p.Points || len(p.Masses) != 2) {
		return nil, errors.New("--masses takes two files, and goes with --points")
	}
	if !p.Points {
		return readMeasures([]string{p.A, p.B}, p.Costs)
	}
	var clouds [2]ot.Matrix
	problem := new(otProblem)
	for i, path := range []string{p.A, p.B} {
		points, shape, err := readMatrix(path)
		if err != nil {
			return nil, err
		}
		if len(shape) == 1 {
			points.Rows, points.Cols = points.Cols, 1
		}
		masses := slices.Repeat([]float64{1 / float64(points.Rows)}, points.Rows)
		if p.Masses != nil {
			if masses, _, err = readMeasure(p.Masses[i]); err != nil {
				return nil, err
			}
		}
		clouds[i], problem.measures = points, append(problem.measures, masses)
	}
	problem.geometry = ot.Clouds{From: clouds[0], To: clouds[1]}
	return problem, nil
}

// readMeasures reads images of one shape or, if costs names a file, masses.
func readMeasures(paths []string, costs string) (*otProblem, error) {
	p := new(otProblem)
	for i, path := range paths {
		masses, shape, err := readMeasure(path)
		if err != nil {
			return nil, err
		}
		if i > 0 && costs == "" && !slices.Equal(shape, p.shape) {
			return nil, fmt.Errorf("%s has shape %v and %s has %v; images must have the same shape", paths[0], p.shape, path, shape)
		}
		cols := shape[len(shape)-1]
		p.geometry, p.measures, p.shape = ot.Grid{Rows: len(masses) / cols, Cols: cols}, append(p.measures, masses), shape
	}
	if costs == "" {
		return p, nil
	}
	matrix, _, err := readMatrix(costs)
	p.geometry, p.shape = ot.Costs(matrix), []int{matrix.Cols}
	return p, err
}

func readMeasure(path string) (masses []float64, shape []int, err error) {
	m, shape, err := readMatrix(path)
	if err != nil {
		return nil, nil, err
	}
	if _, err := ot.Normalised(m.Data); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return m.Data, shape, nil
}

// readMatrix reads an array of two axes, or of one, which makes a single row.
func readMatrix(path string) (m ot.Matrix, shape []int, err error) {
	array, err := npy.Read[float64](path)
	if err != nil {
		return m, nil, err
	}
	if shape = array.Shape; len(array.Data) == 0 || len(shape) < 1 || len(shape) > 2 {
		return m, nil, fmt.Errorf("%s has shape %v; it needs one or two axes, and some elements", path, shape)
	}
	cols := shape[len(shape)-1]
	return ot.Matrix{Rows: len(array.Data) / cols, Cols: cols, Data: array.Data}, shape, nil
}

func (p *otProblem) normalise() (err error) {
	for k := 0; k < len(p.measures) && err == nil; k++ {
		p.measures[k], err = ot.Normalised(p.measures[k])
	}
	return err
}
