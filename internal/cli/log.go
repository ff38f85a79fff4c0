package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"cdr.dev/slog/v3"
	"cdr.dev/slog/v3/sloggers/sloghuman"
	"cdr.dev/slog/v3/sloggers/slogjson"
	"cdr.dev/slog/v3/sloggers/slogstackdriver"
	"github.com/coder/serpent"
	"gopkg.in/natefinch/lumberjack.v2"
)

// logFlags are those of `coder provisioner start`. Coder's own package for them cannot be
// imported: its tests need forks that are no modules, and `go mod tidy` then fails.
type logFlags struct {
	Human, JSON, Stackdriver string
	Filter                   []string
	Verbose                  bool
}

// Build returns the logger, and a function that closes its files.
func (f logFlags) Build(inv *serpent.Invocation) (slog.Logger, func(), error) {
	if f.Human+f.JSON+f.Stackdriver == "" {
		return slog.Logger{}, nil, errors.New("the log has nowhere to go; write /dev/null to turn it off")
	}
	var patterns []*regexp.Regexp
	for _, text := range f.Filter {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return slog.Logger{}, nil, fmt.Errorf("--log-filter: %w", err)
		}
		patterns = append(patterns, pattern)
	}
	logger, writers := inv.Logger, map[string]io.Writer{"/dev/stdout": inv.Stdout, "/dev/stderr": inv.Stderr}
	var files []io.Closer
	for _, format := range []struct {
		path string
		sink func(io.Writer) slog.Sink
	}{{f.Human, sloghuman.Sink}, {f.JSON, slogjson.Sink}, {f.Stackdriver, slogstackdriver.Sink}} {
		if format.path == "" || format.path == "/dev/null" {
			continue
		}
		if writers[format.path] == nil {
			file := &lumberjack.Logger{Filename: format.path, MaxSize: 5, MaxBackups: 1}
			writers[format.path], files = file, append(files, file)
		}
		logger = logger.AppendSinks(filtered{format.sink(writers[format.path]), patterns})
	}
	if f.Verbose || len(patterns) > 0 {
		logger = logger.Leveled(slog.LevelDebug)
	}
	return logger, func() {
		for _, file := range files {
			_ = file.Close() // There is no log left to tell.
		}
	}, nil
}

// filtered passes on a debug entry only if there are no patterns, or if one matches its message or its logger's name.
type filtered struct {
	slog.Sink
	patterns []*regexp.Regexp
}

func (f filtered) LogEntry(ctx context.Context, entry slog.SinkEntry) {
	if entry.Level > slog.LevelDebug || len(f.patterns) == 0 || slices.ContainsFunc(f.patterns, func(pattern *regexp.Regexp) bool {
		return pattern.MatchString(entry.Message) || pattern.MatchString(strings.Join(entry.LoggerNames, "."))
	}) {
		f.Sink.LogEntry(ctx, entry)
	}
}
