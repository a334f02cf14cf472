package main

import (
	"errors"
	"fmt"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/internal/fits"
	"github.com/lambdarca/lrca/internal/ingest"
	"github.com/lambdarca/lrca/internal/modelfile"
	"github.com/lambdarca/lrca/options"
)

type infoCommand struct {
	Files []string `arg:"" name:"file" help:"Models, star files, catalogues or images."`
}

func (c *infoCommand) Run(env *environment) error {
	var failures []error
	for _, path := range c.Files {
		text, err := describeFile(path)
		if err == nil {
			_, err = fmt.Fprint(env.stdout, options.FormatAsFlags(text))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func describeFile(path string) (string, error) {
	file, err := fits.Open(path)
	if err == nil {
		defer file.Close()
	}
	if err != nil || !modelfile.IsModel(file) {
		return ingest.Describe(path)
	}
	model, err := lrca.ReadModel(path)
	if err != nil {
		return "", err
	}
	return path + ": " + model.Describe(), nil
}
