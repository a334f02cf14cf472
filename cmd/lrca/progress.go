package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progressBar shows progress: a bar on a terminal, and a line per stage in a log.
type progressBar struct {
	out      io.Writer
	terminal bool
	stage    string
	bar      *progressbar.ProgressBar
}

func newProgressBar(out io.Writer, quiet bool) *progressBar {
	if quiet {
		out = io.Discard
	}
	file, ok := out.(*os.File)
	return &progressBar{out: out, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

func (m *progressBar) show(stage string, done, total int) {
	if stage != m.stage {
		m.finish()
		m.stage = stage
		if m.terminal {
			m.bar = progressbar.NewOptions(max(total, 1), progressbar.OptionSetWriter(m.out), progressbar.OptionSetDescription(stage),
				progressbar.OptionThrottle(50*time.Millisecond), progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true))
		} else {
			fmt.Fprintln(m.out, stage)
		}
	}
	if m.bar != nil { // progress that cannot be shown is no reason to stop
		m.bar.ChangeMax(max(total, done, 1))
		_ = m.bar.Set(done)
	}
}

// printLine prints a line in the bar's place. The next show draws the bar again.
func (m *progressBar) printLine(line string) {
	m.erase()
	fmt.Fprintln(m.out, line)
}

// finish erases the bar from the terminal.
func (m *progressBar) finish() {
	m.erase()
	m.bar = nil
}

func (m *progressBar) erase() {
	if m.bar != nil {
		fmt.Fprint(m.out, "\r\x1b[K")
	}
}
