// Package report is how a job speaks to people: its log, its timings and its
// failures. All of it passes the job's scrubber.
package report

import (
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/coder-vcluster/provisionerd/internal/scrub"
)

// maxLine is the length at which Coder cuts a log line.
const maxLine = 1024

// WarningPrefix begins the first line of each warning.
const WarningPrefix = "Warning: "

// Sink receives a job's log, line by line.
type Sink func(level proto.LogLevel, line string)

// Discard is a [Sink] that keeps nothing.
func Discard(proto.LogLevel, string) {}

// Reporter serves one job. It is safe for concurrent use.
type Reporter struct {
	sink    Sink
	secrets scrub.Scrubber
	// Operator, if set before the job begins, receives what only the operator can act on.
	Operator func(text string)

	mu      sync.Mutex
	warned  map[string]bool
	notes   []string
	timings []*proto.Timing
}

// New returns a reporter that logs to sink.
func New(sink Sink) *Reporter {
	return &Reporter{sink: sink, warned: map[string]bool{}}
}

// Hide keeps secrets out of all that is reported from now on.
func (r *Reporter) Hide(secrets ...string) { r.secrets.Add(secrets...) }

// Secrets returns the job's scrubber.
func (r *Reporter) Secrets() *scrub.Scrubber { return &r.secrets }

// Scrub returns text without the hidden secrets, in a form that Coder can store.
func (r *Reporter) Scrub(text string) string {
	// Protocol buffers refuse invalid UTF-8, and PostgreSQL a NUL.
	return strings.ReplaceAll(strings.ToValidUTF8(r.secrets.Text(text), "\uFFFD"), "\x00", "\uFFFD")
}

// Infof logs progress.
func (r *Reporter) Infof(format string, args ...any) {
	r.Log(proto.LogLevel_INFO, fmt.Sprintf(format, args...))
}

// Warnf logs a warning, unless the job has already logged the same one.
func (r *Reporter) Warnf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.mu.Lock()
	repeated := r.warned[text]
	r.warned[text] = true
	r.mu.Unlock()
	if !repeated {
		r.Log(proto.LogLevel_WARN, WarningPrefix+text)
	}
}

// TellOperatorf logs a warning about the installation, which `doctor` gives too. It stays out of the job's log, which developers read.
func (r *Reporter) TellOperatorf(format string, args ...any) {
	if r.Operator != nil {
		r.Operator(r.Scrub(fmt.Sprintf(format, args...)))
	}
}

// Log logs text, in as many lines as it takes for Coder to cut nothing.
func (r *Reporter) Log(level proto.LogLevel, text string) {
	for line := range strings.SplitSeq(strings.TrimRight(r.Scrub(text), "\n"), "\n") {
		for len(line) > maxLine {
			cut := maxLine
			for !utf8.RuneStart(line[cut]) {
				cut--
			}
			r.sink(level, line[:cut])
			line = line[cut:]
		}
		r.sink(level, line)
	}
}

// Span says what a bar of Coder's build timeline stands for.
type Span struct{ Stage, Action, Source, Resource string }

// Time runs work and keeps its timing.
func (r *Reporter) Time(span Span, work func() error) error {
	start := time.Now()
	err := work()
	timing := &proto.Timing{
		Start: timestamppb.New(start), End: timestamppb.Now(), State: proto.TimingState_COMPLETED,
		Stage: span.Stage, Action: span.Action, Source: span.Source, Resource: span.Resource,
	}
	if err != nil {
		timing.State = proto.TimingState_FAILED
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timings = append(r.timings, timing)
	return err
}

// Step runs a part of a start, stop or delete, and gives it a bar in Coder's build timeline.
func (r *Reporter) Step(action, resource string, work func() error) error {
	return r.Time(Span{Stage: "apply", Action: action, Source: "kubernetes", Resource: resource}, work)
}

// TakeTimings returns the timings kept since it was last called.
func (r *Reporter) TakeTimings() []*proto.Timing {
	r.mu.Lock()
	defer r.mu.Unlock()
	timings := r.timings
	r.timings = nil
	return timings
}
