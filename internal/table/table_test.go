package table

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"golang.org/x/text/encoding/unicode"
)

// read spells the columns id, x and y of a text table.
func read(directory, text string) (string, error) {
	path := filepath.Join(directory, "table.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return "", err
	}
	file, err := Open(path, "id", "x", "y")
	if err != nil {
		return "", err
	}
	t, out := file.Tables[0], ""
	err = t.Each(func(row *Row) error {
		out += fmt.Sprintf("%s %g %g;", row.Text(t.Column("id")), row.Float(t.Column("x")), row.Float(t.Column("y")))
		return nil
	})
	return out, err
}

func TestOpenTextLayoutsAreEquivalent(t *testing.T) {
	const clean = "id,x,y\n7,1.5,-20\n8,1003.25,4\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, _ = zip.Write([]byte(clean))
	_ = zip.Close()
	for name, text := range map[string]string{
		"clean":                 clean,
		"byte-order mark":       "\ufeff" + clean,
		"UTF-16":                utf16,
		"gzip":                  zipped.String(),
		"CRLF":                  strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                    strings.ReplaceAll(clean, "\n", "\r"),
		"tabs":                  strings.ReplaceAll(clean, ",", "\t"),
		"decimal commas":        "ID;X;Y\n7;1,5;-20\n8;1003,25;4",
		"title and gaps":        "Stars of run 5, chip 2,,\nExported,2024\n,,\n\nid,x,y,\n\n7,1.5,-20,\n,,\n8,1003.25,4,\n\n",
		"quotes":                "\"note\",\"id\",\"x\",\"y\"\n\"a, b\nc\", 7,\"1.5\",-20\n12'30\",8,1003.25,4\n",
		"spaces":                "My star list\n  id   x (pix)\ty\n 7  1.5 -2D1\n # a remark\n 8 1003.25 4\n",
		"comment header":        "# made by a script\n# id x y\n7 1.5 -20\n8 1003.25 4\n",
		"VizieR":                "#RESOURCE=a\n\nid\tx\ty\n\tpix\tpix\n--\t---\t---\n7\t1.5\t-20\n8\t1003.25\t4\n",
		"SExtractor":            "#   1 ID  Number\n#   2 FLUX  Vector [count]\n#   4 X  [pixel]\n#   5 Y\n7 0 0 1.5 -20\n8 0 0 1003.25 4\n",
		"two files":             "id,x,y\n7,1.5,-20\nid,x,y\n8,1003.25,4\n",
		"code fence":            "```csv\n" + clean + "```\n",
		"total row":             clean + "Total,1004.75,-16\n",
		"summary rows":          "id,x,y\n7,1.5,-20\nSubtotal:,1.5,-20\n8,1003.25,4\n\nMEAN,502.4,-8\n",
		"label as data":         "method,id,x,y\nmean,7,1.5,-20\nmedian,8,1003.25,4\n",
		"TOPCAT":                "+----+----+----+\n| id | x | y |\n+----+----+----+\n| 7 | 1.5 | -20 |\n| 8 | 1003.25 | 4 |\n+----+----+----+\n",
		"Markdown":              "| id | x | y |\n|---|---:|---|\n| 7 | 1.5 | -20 |\n| 8 | 1003.25 | 4 |\n",
		"ECSV":                  ecsvSample,
		"IPAC":                  ipacSample,
		"IPAC without keywords": "|id|      x|  y|\n  7     1.5 -20\n  8 1003.25   4\n",
		"VOTable":               voTextSample,
		"VOTable BINARY":        newVOBinarySample("BINARY"),
		"VOTable BINARY2":       newVOBinarySample("BINARY2"),
		"Parquet":               newParquetSample(&parquet.Snappy),
		"pandas index":          ",id,x,y\n0,7,1.5,-20\n1,8,1003.25,4\n",
	} {
		if got, err := read(t.TempDir(), text); err != nil || got != "7 1.5 -20;8 1003.25 4;" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestOpenKeepsFirstRowWithEmptyCells(t *testing.T) {
	if got, err := read(t.TempDir(), "id,x,y\na,,\nb,1,\nc,1,2\nd,3,4\ne,5,6\n"); err != nil || !strings.HasPrefix(got, "a NaN NaN;b 1 NaN;c") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAmbiguousTablesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"id,x,y\n1,2,3\n2,oops,3\n3,4,5\n":                    `row 2: column x holds "oops"`,
		"id,x,y\n1,2,3\n2,2,3\n2,2,5,3,5\n":                   "line 4 has 5 values",
		"id x y\n1 2 3\n2 2 3\n2 3\n":                         "line 4 has 2 values",
		"id;x;y\n1;1,234;3\n":                                 "thousands",
		"id;x;y\n1;1,25;3.5\n":                                "points and commas",
		"id,x,y\n1,2,3\n\"2,3,4\n3,4,5\n4,5,6":                "never closed",
		"x,y\n1,2\n#REF!,3\n4,5\n":                            `holds "#REF!"`,
		"x,y\n#DIV/0!,3\n1,2\n4,5\n":                          `holds "#DIV/0!"`,
		"id,x,x\n1,2,3\n":                                     "two columns x",
		"PK\x03\x04\x00":                                      "Excel",
		"\x89HDF\r\n":                                         "HDF5",
		"[{\"x\": 1, \"y\": 2}]":                              "JSON",
		"# Region file format: DS9\nimage\ncircle(1,2,5)\n":   "DS9 region",
		" NL NX NY LOWBAD\n 1 200 200 50.0\n":                 "DAOPHOT",
		"|id| x| y|\n  7 1.25 3\n":                            "under a bar",
		strings.Replace(ecsvSample, "id x y", "id x", 1):      "lists 3 columns",
		voTextSample[:len(voTextSample)-30]:                   "truncated",
		strings.Replace(voTextSample, "<TD>7</TD>", "", 1):    "one TD for each",
		strings.Replace(voTextSample, "TABLEDATA", "FITS", 2): "serialised as FITS",
		newParquetSample(&parquet.Snappy)[:200]:               "Parquet",
		"id,x,y\n":                                            "no rows",
		"\x00\x01\x02 binary":                                 "neither FITS nor text",
		"id,x,y\n1,2,5,3,5\n2,3,5,4,5\n3,1,5,2":               "values",
	} {
		if got, err := read(t.TempDir(), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

// fuzzTables reads every cell of every table in each way.
func fuzzTables(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "table")
	f.Fuzz(func(t *testing.T, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := Open(path, "id", "x", "y")
		if err != nil {
			return
		}
		defer file.Close()
		for _, table := range file.Tables {
			for _, c := range table.Columns[:min(len(table.Columns), 8)] {
				_ = table.Each(func(row *Row) error {
					if len(Floats[float64](row, c)) != c.Count {
						t.Fatalf("column %s does not have %d values", c.Name, c.Count)
					}
					row.Text(c)
					row.Degrees(c, true)
					if row.Index > 1000 {
						return errStop
					}
					return nil
				})
			}
		}
	})
}

func FuzzText(f *testing.F) {
	fuzzTables(f, "title\nid;x;y\n\"a\";1,5;2\nTotal;1;2\n", "# 1 ID\n# 2 X [pixel]\n# 4 Y\n1 2 3 4 5\n", "id x (pix) y\n- - -\n1 2 3\n",
		"x,y\n10:00:01.5,-02 03 04\n10h00m01s,+02°03′04″\n")
}

func FuzzECSV(f *testing.F) { fuzzTables(f, ecsvSample) }

func FuzzIPAC(f *testing.F) { fuzzTables(f, ipacSample) }

func FuzzVOTable(f *testing.F) {
	fuzzTables(f, voTextSample, newVOBinarySample("BINARY"), newVOBinarySample("BINARY2"))
}

func FuzzParquet(f *testing.F) {
	fuzzTables(f, newParquetSample(&parquet.Uncompressed), newParquetSample(&parquet.Snappy), newParquetSample(&parquet.Zstd))
}
