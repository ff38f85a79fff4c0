// Package report is how a job speaks to people: its log, its timings and its
// failures. All of it passes the job's scrubber.
package report

import (
	"fmt"
	"slices"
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
	said    Said
	timings []*proto.Timing
}

// Said is what a job has reported once, and does not repeat. It may hold secrets.
type Said struct{ Warnings, Notes []string }

// Said is for saving and loading a job, while nothing else uses the reporter.
func (r *Reporter) Said() *Said { return &r.said }

// New returns a reporter that logs to sink.
func New(sink Sink) *Reporter {
	return &Reporter{sink: sink}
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
	repeated := slices.Contains(r.said.Warnings, text)
	if !repeated {
		r.said.Warnings = append(r.said.Warnings, text)
	}
	r.mu.Unlock()
	if !repeated {
		r.Log(proto.LogLevel_WARN, WarningPrefix+text)
	}
}

// Warnings returns those that have been logged, without secrets.
func (r *Reporter) Warnings() (texts []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, text := range r.said.Warnings {
		texts = append(texts, r.Scrub(text))
	}
	return texts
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

// MaxNamed is how many things a message names before it counts the rest.
const MaxNamed = 10

// maxNote bounds a stored note, in characters.
const maxNote = 400

// Note tells of something that a build went on without, or had to change. It is
// logged at once. A start also stores its notes, for the workspace's page and for `list`.
func (r *Reporter) Note(object, reason, remedy string) {
	whole := &Failure{Object: object, Reason: reason, Remedy: remedy}
	r.Warnf("%v", whole)
	// It is scrubbed before it is shortened, since half a secret would not be recognised.
	text := shorten(r.Scrub(whole.Error()), maxNote)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.said.Notes, text) {
		r.said.Notes = append(r.said.Notes, text)
	}
}

// Notes returns the first few notes, and a line that counts the others.
func (r *Reporter) Notes() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.said.Notes) <= MaxNamed {
		return slices.Clone(r.said.Notes)
	}
	return append(slices.Clone(r.said.Notes[:MaxNamed]), fmt.Sprintf("The build's log has %d more.", len(r.said.Notes)-MaxNamed))
}

// shorten makes one line of a text. It cuts from the middle, since an error begins with its object and ends with its cause.
func shorten(text string, limit int) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) <= limit {
		return string(runes)
	}
	return string(runes[:limit/2]) + " … " + string(runes[len(runes)-limit/2:])
}
