package transfer

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// meanwhile matches how GNU's and BusyBox's tools say that a program has changed a file under their hands.
// BusyBox's tar has one exit code for that and for a file that it cannot read, so only the words tell them apart.
const meanwhile = `: (No such file or directory|Not a directory|Too many levels of symbolic links|Symbolic link loop|Stale file handle|` +
	`Directory not empty|(Device or r|R)esource busy|file changed as we read it|File removed before we read it|File shrank by .*|socket ignored)$`

var (
	changedMeanwhile = regexp.MustCompile(meanwhile)
	// notOurs adds what tar says of a folder of another user's, where the storage does not let root act for that user.
	notOurs = regexp.MustCompile(meanwhile + `|^(tar|chmod): .*: Operation not permitted$`)
	// summary matches the line with which tar ends after any complaint.
	summary = regexp.MustCompile(`^tar: (Exiting with failure status due to|error exit delayed from) previous errors$`)
)

const (
	maxMessages = 10
	maxLine     = 8 << 10
)

// messages judges every line of a script's standard error, and keeps the first few.
type messages struct {
	// harmless may be nil.
	harmless *regexp.Regexp

	line            []byte
	serious, others []string
	count           int
}

func (m *messages) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		if m.line = append(m.line, part...); bytes.HasSuffix(part, []byte("\n")) || len(m.line) > maxLine {
			m.flush()
		}
	}
	return len(data), nil
}

func (m *messages) flush() {
	line := strings.TrimSuffix(string(m.line), "\n")
	if m.line = m.line[:0]; line == "" || summary.MatchString(line) {
		return
	}
	list := &m.serious
	if m.harmless != nil && m.harmless.MatchString(line) {
		list = &m.others
	}
	if m.count++; len(*list) < maxMessages {
		*list = append(*list, line)
	}
}

// allHarmless is false for a tool that has failed without a word.
func (m *messages) allHarmless() bool { return len(m.serious) == 0 && len(m.others) > 0 }

func (m *messages) String() string {
	lines := slices.Concat(m.serious, m.others)
	if lines = lines[:min(len(lines), maxMessages)]; m.count > len(lines) {
		lines = append(lines, fmt.Sprintf("and %d more", m.count-len(lines)))
	}
	return strings.Join(lines, "\n")
}
