package dropin

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/mitchellh/go-wordwrap"
)

// timeLayout is the only one that Coder reads a timing from.
const timeLayout = "2006-01-02T15:04:05.000000Z07:00"

// errorWidth is how many characters of a line fit on Coder's page in a small window.
const errorWidth = 100

// logLine is a line of Terraform's machine-readable output.
type logLine struct {
	Level     string `json:"@level"`
	Message   string `json:"@message"`
	Timestamp string `json:"@timestamp"`
	Type      string `json:"type"`
	Hook      *hook  `json:"hook,omitempty"`
}

type hook struct {
	Action   string `json:"action"`
	Resource struct {
		Address  string `json:"addr"`
		Provider string `json:"implied_provider"`
	} `json:"resource"`
}

// logger writes JSON with or without -json. Coder leaves that flag out for the
// init of an old Terraform, and reads JSON all the same.
type logger struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *logger) log(level proto.LogLevel, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		// Coder shows 1,024 characters, and at a line of 64 KiB stops reading for good.
		l.write(logLine{Level: strings.ToLower(level.String()), Message: fmt.Sprintf("%.2048s", line), Type: "log"}, time.Now())
	}
}

// progress logs what the engine says, except its error, which [logger.failure] writes.
func (l *logger) progress(level proto.LogLevel, text string) {
	if level != proto.LogLevel_ERROR {
		l.log(level, text)
	}
}

// failure ends the log. Coder's own error says only that the command failed, and
// its page shows the log's last lines without wrapping them.
func (l *logger) failure(err error) {
	l.log(proto.LogLevel_ERROR, wordwrap.WrapString("Error: "+err.Error(), errorWidth))
}

// timings writes the pairs of lines from which Coder draws a build's timeline.
func (l *logger) timings(timings []*proto.Timing) {
	for _, timing := range timings {
		h := &hook{Action: timing.GetAction()}
		h.Resource.Address, h.Resource.Provider = timing.GetResource(), timing.GetSource()
		step := strings.TrimSpace(timing.GetAction() + " " + timing.GetResource())
		start, end := timing.GetStart().AsTime(), timing.GetEnd().AsTime()
		outcome := "apply_complete"
		if timing.GetState() == proto.TimingState_FAILED {
			outcome = "apply_errored"
		}
		l.write(logLine{Level: "trace", Type: "apply_start", Hook: h, Message: step + ": began at " + start.Format(time.TimeOnly)}, start)
		l.write(logLine{Level: "trace", Type: outcome, Hook: h, Message: step + ": took " + end.Sub(start).Round(time.Millisecond).String()}, end)
	}
}

func (l *logger) write(line logLine, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line.Timestamp = at.Format(timeLayout)
	_ = json.NewEncoder(l.out).Encode(line) // A build goes on without its log.
}
