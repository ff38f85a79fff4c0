package funcs

import (
	"math"
	"regexp"
	resyntax "regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

const (
	maxBcryptCost = 14
	// maxMatchWork bounds a pattern's size times its subject's, since a match
	// cannot be interrupted.
	maxMatchWork = 1 << 29
)

// A check stops the evaluation if a call would take far more time or memory than
// its arguments do. It sees known, unmarked arguments, whose elements may be
// unknown, and leaves what is merely invalid to the function.
type check func(args []cty.Value)

// guard puts the checks in front of the functions.
func (l *library) guard(t table) {
	checks := map[string]check{
		"bcrypt":     l.checkBcrypt,
		"csvdecode":  l.checkCSV,
		"format":     l.checkFormat,
		"formatlist": l.checkFormatList,
		"indent":     l.checkIndent,
		"join":       l.checkJoin,
		"jsondecode": l.checkJSON,
		"jsonencode": l.checkJSONEncode,
		"parseint":   l.checkParseInt,
		"regex":      func(args []cty.Value) { l.checkPattern(args[0].AsString(), args[1].AsString()) },
		"regexall":   l.checkRegexAll,
		"replace":    l.checkReplace,
		"setproduct": l.checkProduct,
		"split":      l.checkSplit,
		"sum":        func(args []cty.Value) { l.Meter.Must(budget.CheckNumbers(args[0], cty.List(cty.Number))) },
		"tonumber":   func(args []cty.Value) { l.Meter.Must(budget.CheckNumbers(args[0], cty.Number)) },
		"transpose":  l.checkTranspose,
		"yamlencode": l.checkYAMLEncode,
	}
	for name, f := range t {
		variadic := f.VarParam()
		takesNumber := variadic != nil && variadic.Type == cty.Number ||
			slices.ContainsFunc(f.Params(), func(p function.Parameter) bool { return p.Type == cty.Number })
		if takesNumber || checks[name] != nil {
			t[name] = l.guarded(f, checks[name])
		}
	}
	t["yamldecode"] = l.guardedYAML(t["yamldecode"])
}

func (l *library) guarded(f function.Function, check check) function.Function {
	spec := &function.Spec{Type: function.StaticReturnType(cty.DynamicPseudoType)}
	for _, p := range f.Params() {
		spec.Params = append(spec.Params, open(p.Name, p.Type))
	}
	if p := f.VarParam(); p != nil {
		spec.VarParam = new(open(p.Name, p.Type))
	}
	spec.Impl = func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		plain := make([]cty.Value, len(args))
		ready := check != nil
		for i, arg := range args {
			if plain[i] = arg; arg.ContainsMarked() {
				plain[i], _ = arg.UnmarkDeep()
			}
			if arg.Type() == cty.Number {
				l.Meter.Must(budget.CheckNumbers(arg, cty.Number))
			}
			ready = ready && (i >= len(spec.Params) || present(plain[i]))
		}
		if ready {
			check(plain)
		}
		return f.Call(args)
	}
	return function.New(spec)
}

func present(value cty.Value) bool { return value.IsKnown() && !value.IsNull() }

func float(value cty.Value) float64 {
	f, _ := value.AsBigFloat().Float64()
	return f
}

// count returns a sequence's length, and 1 for any other value.
func count(value cty.Value) float64 {
	if !present(value) || !isSequence(value.Type()) {
		return 1
	}
	return float64(value.LengthInt())
}

func (l *library) bytes(value cty.Value) float64 { return float64(l.Meter.Measure(value).Bytes) }

func (l *library) checkBcrypt(args []cty.Value) {
	if len(args) > 1 && present(args[1]) && float(args[1]) > maxBcryptCost {
		l.Meter.Must(budget.Exceeded("bcrypt's cost is above %d", maxBcryptCost))
	}
}

func (l *library) checkCSV(args []cty.Value) {
	text := args[0].AsString()
	header, _, _ := strings.Cut(text, "\n")
	rows := float64(strings.Count(text, "\n"))
	l.Meter.Expect((rows+float64(strings.Count(text, ",")))*budget.ValueCost + rows*float64(len(header)))
}

func (l *library) checkFormat(args []cty.Value) {
	l.Meter.Expect(l.formatSize(args[0].AsString(), args[1:]))
}

func (l *library) checkFormatList(args []cty.Value) {
	rows := 1.0
	for _, arg := range args[1:] {
		rows = max(rows, count(arg))
	}
	row, total := make([]cty.Value, len(args)-1), 0.0
	columns := make([][]cty.Value, len(row))
	for i, arg := range args[1:] {
		if columns[i] = []cty.Value{arg}; present(arg) && isSequence(arg.Type()) {
			columns[i] = arg.AsValueSlice()
		}
		if len(columns[i]) == 0 {
			return
		}
	}
	for r := range int(rows) {
		for i, column := range columns {
			row[i] = column[r%len(column)]
		}
		total += l.formatSize(args[0].AsString(), row)
		l.Meter.Expect(total)
	}
}

// formatSize estimates format's result from its widths and its verbs' values.
func (l *library) formatSize(format string, values []cty.Value) float64 {
	size, next := float64(len(format)), 0
	for size <= budget.MaxValue {
		_, rest, found := strings.Cut(format, "%")
		end := strings.IndexFunc(rest, func(r rune) bool { return !strings.ContainsRune("0123456789#+-. []", r) })
		if !found || end < 0 {
			break
		}
		format = rest[end+1:]
		if rest[end] == '%' {
			continue
		}
		widths, position, _ := strings.Cut(rest[:end], "[")
		for width := range strings.FieldsFuncSeq(widths, func(r rune) bool { return r < '0' || r > '9' }) {
			n, _ := strconv.ParseFloat(width, 64) // infinite if out of range
			size += n
		}
		if n, err := strconv.Atoi(strings.TrimSuffix(position, "]")); err == nil {
			next = n - 1
		}
		if next >= 0 && next < len(values) {
			size += l.bytes(values[next])
			if strings.IndexByte("bdoxXeEfgG", rest[end]) >= 0 {
				l.Meter.Must(budget.CheckNumbers(values[next], cty.Number))
			}
		}
		next++
	}
	return size
}

func (l *library) checkIndent(args []cty.Value) {
	l.Meter.Expect(float(args[0]) * float64(1+strings.Count(args[1].AsString(), "\n")))
}

func (l *library) checkJoin(args []cty.Value) {
	for _, list := range args[1:] {
		l.Meter.Expect(float64(len(args[0].AsString())) * (count(list) - 1) * float64(len(args)-1))
	}
}

func (l *library) checkParseInt(args []cty.Value) {
	if args[0].Type() == cty.String && len(args[0].AsString()) > budget.MaxExponent {
		l.Meter.Must(budget.Exceeded("a number has more than %d digits", budget.MaxExponent))
	}
}

// checkPattern returns nil for an invalid pattern.
func (l *library) checkPattern(pattern, subject string) *regexp.Regexp {
	const maxPattern = 64 << 10
	if len(pattern) > maxPattern {
		l.Meter.Must(budget.Exceeded("a regular expression is longer than %d KiB", maxPattern>>10))
	}
	parsed, err := resyntax.Parse(pattern, resyntax.Perl)
	if err != nil {
		return nil
	}
	if size := patternSize(parsed); size > 4*maxPattern || size*float64(len(subject)) > maxMatchWork {
		l.Meter.Must(budget.Exceeded("a regular expression is too large for the text that it searches"))
	}
	re, _ := regexp.Compile(pattern)
	return re
}

func patternSize(re *resyntax.Regexp) float64 {
	size := 1.0
	if re.Op == resyntax.OpLiteral {
		size = float64(len(re.Rune))
	}
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	return size * float64(max(1, re.Min, re.Max))
}

// matches counts a pattern's matches and their bytes. It does the search that the
// function will do again, but can be stopped: some patterns take quadratic time.
func (l *library) matches(re *regexp.Regexp, subject string) (found, bytes float64) {
	re.ReplaceAllStringFunc(subject, func(match string) string {
		l.Meter.Step()
		found++
		bytes += float64(len(match))
		return ""
	})
	return found, bytes
}

func (l *library) checkRegexAll(args []cty.Value) {
	if re := l.checkPattern(args[0].AsString(), args[1].AsString()); re != nil {
		found, _ := l.matches(re, args[1].AsString())
		l.Meter.ExpectElements(found)
		l.Meter.Expect(found * float64(re.NumSubexp()) * budget.ValueCost)
	}
}

func (l *library) checkReplace(args []cty.Value) {
	subject, search, with := args[0].AsString(), args[1].AsString(), args[2].AsString()
	pattern, ok := slashed(search)
	if !ok {
		l.Meter.Expect(float64(strings.Count(subject, search)) * float64(len(with)))
	} else if re := l.checkPattern(pattern, subject); re != nil {
		found, bytes := l.matches(re, subject)
		l.Meter.Expect(found*float64(len(with)) + bytes*float64(strings.Count(with, "$")))
	}
}

func (l *library) checkProduct(args []cty.Value) {
	rows, rowSize := 1.0, 0.0
	for _, arg := range args {
		rows = math.Min(rows*count(arg), math.MaxInt32)
		rowSize += l.bytes(arg) / max(1, count(arg))
	}
	l.Meter.ExpectElements(rows)
	l.Meter.Expect(rows * rowSize)
}

func (l *library) checkSplit(args []cty.Value) {
	l.Meter.ExpectElements(float64(strings.Count(args[1].AsString(), args[0].AsString()) - 1))
}

func (l *library) checkTranspose(args []cty.Value) {
	size := 0.0
	for key, list := range args[0].Elements() {
		size += float64(len(key.AsString())) * count(list)
	}
	l.Meter.Expect(size)
}
