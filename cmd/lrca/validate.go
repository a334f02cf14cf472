package main

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lambdarca/lrca/diag"
	"github.com/lambdarca/lrca/internal/atomicfile"
	"github.com/lambdarca/lrca/internal/batch"
	"github.com/lambdarca/lrca/internal/output"
	"github.com/lambdarca/lrca/internal/report"
	"github.com/lambdarca/lrca/internal/survey"
	"github.com/lambdarca/lrca/options"
)

type validateCommand struct {
	Directory string         `arg:"" help:"The output directory of lrca batch, whose fits reserved stars."`
	Output    string         `short:"o" required:"" placeholder:"REPORT.html" help:"The page. REPORT.fits gets a row for each star, and REPORT.json the numbers."`
	Guard     options.Output `embed:""`
	Options   survey.Options `embed:""`
}

func (c *validateCommand) Run(env *environment) error {
	stem := c.Output
	if extension := filepath.Ext(stem); slices.Contains([]string{".html", ".htm", ".json", ".fits"}, strings.ToLower(extension)) {
		stem = strings.TrimSuffix(stem, extension)
	}
	pagePath, tablePath, jsonPath := c.Output, stem+".fits", stem+".json"
	if strings.EqualFold(pagePath, tablePath) || strings.EqualFold(pagePath, jsonPath) {
		pagePath = stem + ".html"
	}
	check := func(path string, kind output.Kind) error {
		return output.Check(c.Guard, path, kind, c.Options.Galaxies)
	}
	if err := cmp.Or(check(pagePath, output.HTML), check(tablePath, output.Residuals), check(jsonPath, output.JSON)); err != nil {
		return err
	}
	v, err := c.validate(env)
	if err == nil {
		err = v.WriteTable(env.ctx, tablePath)
	}
	if err != nil {
		return wrapInterrupt(err, c.Output)
	}
	if err := atomicfile.Write(jsonPath, func(w io.Writer) error {
		return json.MarshalWrite(w, v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	}); err != nil {
		return err
	}
	if err := atomicfile.Write(pagePath, func(w io.Writer) error { return report.WriteValidation(w, v, c.Directory) }); err != nil {
		return err
	}
	fmt.Fprintf(env.stdout, "%d reserved stars of %d exposures; mean residuals: size %s, e1 %s, e2 %s\n", v.Stars, len(v.Exposures),
		diag.Size.FormatEstimate(v.Size), diag.E1.FormatEstimate(v.E1), diag.E2.FormatEstimate(v.E2))
	for _, note := range v.Notes {
		fmt.Fprintln(env.stdout, "Note:", note)
	}
	_, err = fmt.Fprintf(env.stdout, "Wrote %s, %s and %s\n", pagePath, tablePath, jsonPath)
	return err
}

func (c *validateCommand) validate(env *environment) (*survey.Validation, error) {
	exposures, withoutResiduals, err := batch.ListExposures(c.Directory)
	if err != nil {
		return nil, err
	}
	note := fmt.Sprintf("%d models are of an earlier release, which stored no residuals; run the batch into a new directory to include them", withoutResiduals)
	if len(exposures) == 0 && withoutResiduals > 0 {
		return nil, fmt.Errorf("%s: %s", c.Directory, note)
	}
	v, err := survey.Validate(env.ctx, exposures, c.Options)
	if err == nil && withoutResiduals > 0 {
		v.Notes = append(v.Notes, note+".")
	}
	return v, err
}
