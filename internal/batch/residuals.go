package batch

import (
	"fmt"
	"os"
	"strings"

	"github.com/lambdarca/lrca/internal/survey"
)

func (b *Batch) residualsPath(name string) string { return b.statePath("residuals", name+".fits") }

// ListExposures returns, by name, the exposures of any list that are done in a directory and still have their model.
// It also counts those among them that an earlier release fitted, which stored no residuals.
func ListExposures(directory string) (exposures []survey.Exposure, withoutResiduals int, err error) {
	b := &Batch{outputDirectory: directory}
	entries, err := os.ReadDir(b.statePath("receipts"))
	if err != nil {
		return nil, 0, fmt.Errorf("%s is not the output directory of lrca batch: %w", directory, err)
	}
	for _, entry := range entries {
		name, isCheckpoint := strings.CutSuffix(entry.Name(), ".json")
		switch {
		case !isCheckpoint || b.loadCheckpoint(name).Status != Done || !exists(b.modelPath(name)):
		case exists(b.residualsPath(name)):
			exposures = append(exposures, survey.NewExposure(name, b.residualsPath(name)))
		default:
			withoutResiduals++
		}
	}
	return exposures, withoutResiduals, nil
}
