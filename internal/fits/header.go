package fits

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	cardBytes  = 80
	keyBytes   = 8
	blockBytes = 2880
)

// Card is one keyword record. Value is a bool, int, int64, float64 or string
// (integers are read as int64), or nil for commentary such as COMMENT, whose
// text is in Comment.
type Card struct {
	Key     string
	Value   any
	Comment string
}

// Header is the cards of an HDU in order, without END.
type Header []Card

// Add appends a card.
func (h *Header) Add(key string, value any, comment string) {
	*h = append(*h, Card{key, value, comment})
}

// AddComment appends commentary of any length.
func (h *Header) AddComment(text string) { h.Add("COMMENT", nil, text) }

// Value returns the value of the first card with this key, or nil.
func (h Header) Value(key string) any {
	for i := range h {
		if h[i].Key == key {
			return h[i].Value
		}
	}
	return nil
}

// Float returns a numeric value and whether there is one.
func (h Header) Float(key string) (float64, bool) {
	switch v := h.Value(key).(type) {
	case float64:
		return v, true
	case int64:
		return float64(v), true
	case int:
		return float64(v), true
	}
	return 0, false
}

// FloatOr returns a numeric value, or the fallback if there is none.
func (h Header) FloatOr(key string, fallback float64) float64 {
	if v, ok := h.Float(key); ok {
		return v
	}
	return fallback
}

// Int returns a whole number and whether there is one.
func (h Header) Int(key string) (int, bool) {
	if v, ok := h.Value(key).(int64); ok {
		return int(v), true
	}
	v, ok := h.Float(key)
	if !ok || v != math.Trunc(v) || math.Abs(v) > 1<<53 {
		return 0, false
	}
	return int(v), true
}

// IntOr returns a whole number, or the fallback if there is none.
func (h Header) IntOr(key string, fallback int) int {
	if v, ok := h.Int(key); ok {
		return v
	}
	return fallback
}

// Text returns a string value, or "" if there is none.
func (h Header) Text(key string) string {
	v, _ := h.Value(key).(string)
	return v
}

// Bool reports whether the key holds T.
func (h Header) Bool(key string) bool {
	v, _ := h.Value(key).(bool)
	return v
}

// Nth spells an indexed keyword: Nth("NAXIS", 2) is NAXIS2.
func Nth(stem string, n int) string { return stem + strconv.Itoa(n) }

// ParseHeader reads 80-character cards up to END or the end of the text. A value
// that it cannot parse reads as absent, so one malformed card does not invalidate the file.
func ParseHeader(text string) Header {
	var header Header
	for at := 0; at < len(text); at += cardBytes {
		// LDAC catalogues may end a card early with a NUL.
		record, _, _ := strings.Cut(text[at:min(at+cardBytes, len(text))], "\x00")
		split := min(keyBytes, len(record))
		key, rest := strings.ToUpper(strings.TrimSpace(record[:split])), record[split:]
		switch {
		case key == "END":
			return header
		case key == "CONTINUE" && len(header) > 0:
			header[len(header)-1].extend(rest)
		case key == "HIERARCH" && strings.Contains(rest, "="):
			longKey, field, _ := strings.Cut(rest, "=")
			value, comment := parseValue(field)
			header.Add(strings.ToUpper(strings.TrimSpace(longKey)), value, comment)
		case strings.HasPrefix(rest, "=") && key != "COMMENT" && key != "HISTORY":
			value, comment := parseValue(rest[1:])
			header.Add(key, value, comment)
		case key != "":
			header.Add(key, nil, strings.TrimSpace(rest))
		}
	}
	return header
}

// maxStringBytes bounds the cost of joining CONTINUE records.
const maxStringBytes = 1 << 14

// extend joins a CONTINUE record to a string that ends in an ampersand.
func (c *Card) extend(field string) {
	start, _ := c.Value.(string)
	value, comment := parseValue(field)
	if more, ok := value.(string); ok && strings.HasSuffix(start, "&") && len(start) < maxStringBytes {
		c.Value, c.Comment = start[:len(start)-1]+more, comment
	}
}

func parseValue(field string) (value any, comment string) {
	field = strings.TrimSpace(field)
	if strings.HasPrefix(field, "'") {
		return parseString(field[1:])
	}
	token, comment, _ := strings.Cut(field, "/")
	token, comment = strings.TrimSpace(token), strings.TrimSpace(comment)
	if token == "T" || token == "F" {
		return token == "T", comment
	}
	if v, err := strconv.ParseInt(token, 10, 64); err == nil {
		return v, comment
	}
	if v, err := parseReal(token); err == nil && !math.IsNaN(v) && !math.IsInf(v, 0) {
		return v, comment
	}
	return nil, comment
}

var fortranExponent = strings.NewReplacer("D", "E", "d", "E")

func parseReal(token string) (float64, error) {
	return strconv.ParseFloat(fortranExponent.Replace(token), 64)
}

var quotedString = regexp.MustCompile(`^((?:[^']|'')*)'`)

// parseString reads what follows an opening quote; two quotes stand for one.
func parseString(field string) (value any, comment string) {
	match := quotedString.FindStringSubmatch(field)
	if match == nil {
		return nil, ""
	}
	_, comment, _ = strings.Cut(field[len(match[0]):], "/")
	return strings.TrimRight(strings.ReplaceAll(match[1], "''", "'"), " "), strings.TrimSpace(comment)
}

// Encode returns the header as 80-character cards, without END or padding.
func (h Header) Encode() (string, error) {
	var text strings.Builder
	for _, card := range h {
		records, err := card.records()
		if err != nil {
			return "", err
		}
		for _, record := range records {
			fmt.Fprintf(&text, "%-80.80s", record)
		}
	}
	return text.String(), nil
}

func (c Card) records() ([]string, error) {
	if len(c.Key) > keyBytes || strings.Trim(c.Key, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") != "" {
		return nil, fmt.Errorf("FITS keyword %q: use up to 8 capitals, digits, - or _", c.Key)
	}
	var records []string
	fixed := func(token string) { records = []string{fmt.Sprintf("%-8s= %20s", c.Key, token)} }
	switch v := c.Value.(type) {
	case nil:
		for line := range slices.Chunk([]byte(escapeNonASCII(c.Comment)), cardBytes-keyBytes) {
			records = append(records, fmt.Sprintf("%-8s%s", c.Key, line))
		}
		return records, nil
	case string:
		records = stringRecords(c.Key, escapeNonASCII(v))
	case bool:
		fixed(strings.ToUpper(strconv.FormatBool(v)[:1]))
	case int, int64:
		fixed(fmt.Sprint(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, fmt.Errorf("FITS keyword %s cannot hold %v", c.Key, v)
		}
		fixed(formatReal(v))
	default:
		return nil, fmt.Errorf("FITS keyword %s cannot hold a %T", c.Key, v)
	}
	if c.Comment != "" {
		records[len(records)-1] += " / " + escapeNonASCII(c.Comment)
	}
	return records, nil
}

// formatReal gives the shortest digits that read back exactly, with a decimal point.
func formatReal(v float64) string {
	mantissa, exponent, scientific := strings.Cut(strconv.FormatFloat(v, 'G', -1, 64), "E")
	if !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	if scientific {
		return mantissa + "E" + exponent
	}
	return mantissa
}

// stringRecords quotes a value, over CONTINUE records if one card is too short.
func stringRecords(key, value string) []string {
	const capacity = cardBytes - len("CONTINUE  '&'")
	var records []string
	lead, piece := fmt.Sprintf("%-8s= ", key), ""
	for _, r := range value {
		next := strings.ReplaceAll(string(r), "'", "''")
		if len(piece)+len(next) > capacity {
			records = append(records, lead+"'"+piece+"&'")
			lead, piece = "CONTINUE  ", ""
		}
		piece += next
	}
	return append(records, fmt.Sprintf("%s'%-8s'", lead, piece))
}

// escapeNonASCII spells characters that FITS text cannot hold as Go escapes, such as \u03bb.
func escapeNonASCII(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r >= ' ' && r <= '~' {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}
