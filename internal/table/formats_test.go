package table

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

// The samples all hold the rows (7, 1.5, −20) and (8, 1003.25, 4), with x in pixels. Where
// the format allows it they have a column "flux" of pairs and a column "gap", empty in the second row.
const (
	ecsvSample = `# %ECSV 1.0
# ---
# datatype:
# - {name: id, datatype: int64}
# - {name: x, unit: pix, datatype: float64, description: 'A description
#     on two lines'}
# - name: y
#   datatype: float64
# meta: !!omap
# - {speed: !astropy.units.Unit {unit: m / s}}
# schema: astropy-2.0
id x y
7 1.5 -20
8 1003.25 4
`
	ipacSample = `\fixlen = T
\ A comment
|  id|      x|     y| gap|
|long| double|double| int|
|    |    pix|      |    |
|null|   null|  null| -99|
    7     1.5    -20    3
    8 1003.25      4  -99
`
	voFields = `<?xml version="1.0" encoding="ISO-8859-1"?><!-- a comment -->
<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3"><RESOURCE><TABLE>
<PARAM name="p" datatype="int" value="1"><VALUES null="7"/></PARAM>
<FIELD name="id" datatype="long"/><FIELD name="x" datatype="double" unit="pix"/><FIELD ID="y" datatype="float"/>
<FIELD name="note" datatype="char" arraysize="*"/><FIELD name="flux" datatype="short" arraysize="*"/>
<FIELD name="gap" datatype="int"><VALUES null="-99"/></FIELD><DATA>`
	voEnd        = `</DATA></TABLE></RESOURCE></VOTABLE>`
	voTextSample = voFields + `<TABLEDATA>
<TR><TD>7</TD><TD> 1.5 </TD><TD>-20</TD><TD><![CDATA[a<b]]></TD><TD>1 -2</TD><TD>3</TD></TR>
<TR><TD>8</TD><TD>1003.25</TD><TD>4</TD><TD/><TD>5 6</TD><TD>-99</TD></TR></TABLEDATA>` + voEnd
)

func newVOBinarySample(serialisation string) string {
	var raw []byte
	for i, row := range [][]any{
		{int64(7), 1.5, float32(-20), int32(3), []byte("a<b"), int32(2), []int16{1, -2}, int32(3)},
		{int64(8), 1003.25, float32(4), int32(0), int32(2), []int16{5, 6}, int32(-99)},
	} {
		if serialisation == "BINARY2" { // the mask, and not the value, marks the gap
			raw = append(raw, byte(i)<<2)
			row[len(row)-1] = int32(3)
		}
		for _, value := range row {
			raw, _ = binary.Append(raw, binary.BigEndian, value)
		}
	}
	text := base64.StdEncoding.EncodeToString(raw)
	return fmt.Sprintf("%s<%s><STREAM encoding='base64'>\n  %s\n  %s\n</STREAM></%[2]s>%[5]s", voFields, serialisation, text[:9], text[9:], voEnd)
}

func newParquetSample(codec compress.Codec) string {
	type record struct {
		ID   int64   `parquet:"id"`
		X    float64 `parquet:"x"`
		Y    int32   `parquet:"y,decimal(1:5)"`
		Note string  `parquet:"note,dict"`
		Flux []int32 `parquet:"flux,list"`
		Gap  *int32  `parquet:"gap,optional"`
	}
	var file bytes.Buffer
	err := parquet.Write(&file, []record{{7, 1.5, -200, "a<b", []int32{1, -2}, new(int32(3))}, {8, 1003.25, 40, "", []int32{5, 6}, nil}},
		parquet.Compression(codec), parquet.MaxRowsPerRowGroup(1), parquet.KeyValueMetadata("table_meta_yaml", "datatype:\n- {name: x, unit: pix}"))
	if err != nil {
		panic(err)
	}
	return file.String()
}

func openSample(t *testing.T, content string) *Table {
	t.Helper()
	path := filepath.Join(t.TempDir(), "table")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := Open(path, "ra", "dec")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(file.Close)
	return file.Tables[0]
}

func TestOpenReadsUnitsNullsAndArrays(t *testing.T) {
	const all = "3 a<b [1 -2];NaN  [5 6];"
	for name, c := range map[string]struct{ content, want string }{
		"ECSV": {ecsvSample, "NaN ;NaN ;"}, "IPAC": {ipacSample, "3 ;NaN ;"}, "TABLEDATA": {voTextSample, all},
		"BINARY": {newVOBinarySample("BINARY"), all}, "BINARY2": {newVOBinarySample("BINARY2"), all}, "Parquet": {newParquetSample(&parquet.Zstd), all},
	} {
		table, got := openSample(t, c.content), ""
		err := table.Each(func(row *Row) error {
			got += fmt.Sprint(row.Float(table.Column("gap")), " ", row.Text(table.Column("note")))
			if flux := table.Column("flux"); flux != nil {
				got += fmt.Sprint(" ", Floats[float32](row, flux))
			}
			got += ";"
			return nil
		})
		if unit := table.Column("x").Unit; err != nil || got != c.want || unit != "pix" {
			t.Errorf("%s: got %q with x in %q, %v; want %q", name, got, unit, err, c.want)
		}
	}
}

func TestParquetColumnReadOnlyInLaterRow(t *testing.T) {
	table := openSample(t, newParquetSample(&parquet.Snappy))
	got := math.NaN()
	err := table.Each(func(row *Row) error {
		if row.Index == 1 {
			got = row.Float(table.Column("x"))
		}
		return nil
	})
	if err != nil || got != 1003.25 {
		t.Errorf("got %v, %v; want 1003.25", got, err)
	}
}

func TestDegrees(t *testing.T) {
	readPosition := func(content string) (ra, dec float64, err error) {
		table := openSample(t, content)
		err = table.Each(func(row *Row) error {
			ra, dec = row.Degrees(table.Column("ra"), true), row.Degrees(table.Column("dec"), false)
			return nil
		})
		return ra, dec, err
	}
	for _, content := range []string{
		"ra,dec\n157.5125,-0.2525\n", "ra,dec\n10:30:03,-00:15:09\n", "ra dec\n10:30:03.00 -0:15:09.0\n", "ra\tdec\n10 30 03\t−00 15 09\n",
		"ra;dec\n10:30:03,0;-00:15,15\n", "ra,dec\n10h30m03s,-0d15m09s\n", "ra,dec\n157°30′45″,-0°15′09″\n",
		"ra (hourangle),dec (rad)\n10.50083333333,-0.004406956361\n", "ra\tdec\n\"h:m:s\"\t\"d:m:s\"\n---\t---\n10 30 03\t-00 15 09\n",
	} {
		if ra, dec, err := readPosition(content); err != nil || !(math.Hypot(ra-157.5125, dec+0.2525) < 1e-9) {
			t.Errorf("%q: got %v, %v, %v", content, ra, dec, err)
		}
	}
	for _, content := range []string{"ra,dec\n157:30:45,-00:15:09\n", "ra,dec\n10:75:00,1\n", "ra,dec\n10,91:00:00\n"} {
		if _, _, err := readPosition(content); err == nil || !strings.Contains(err.Error(), "not an angle") {
			t.Errorf("%q: got %v, want an error", content, err)
		}
	}
}
