package transfer

import (
	"crypto/rand"
	"io"
	"sync"
)

// A receipt keeps a script running until all of its output has arrived. When a command ends, Kubernetes (1.34, with
// containerd) may drop the output that a slow client has yet to get, and still report success. So the script prints
// a random mark last, and then waits for the end of its input. The receipt is both that output and that input.
type receipt struct {
	to   io.Writer
	mark string
	// tail is the output that is held back, since it may be the mark.
	tail    []byte
	arrived chan struct{}
	// release ends the script's input.
	release func()
}

func newReceipt(to io.Writer) *receipt {
	arrived := make(chan struct{})
	return &receipt{to: to, mark: rand.Text(), arrived: arrived, release: sync.OnceFunc(func() { close(arrived) })}
}

// around returns a script that runs another, and ends with that one's exit code.
func (r *receipt) around(script string) string {
	return "(\n" + script + ")\ncode=$?\nprintf " + r.mark + "\nread -r _\nexit $code\n"
}

func (r *receipt) Write(data []byte) (int, error) {
	r.tail = append(r.tail, data...)
	if extra := len(r.tail) - len(r.mark); extra > 0 {
		if _, err := r.to.Write(r.tail[:extra]); err != nil {
			return 0, err
		}
		r.tail = r.tail[:copy(r.tail, r.tail[extra:])]
	}
	if r.isWhole() {
		r.release()
	}
	return len(data), nil
}

func (r *receipt) Read([]byte) (int, error) {
	<-r.arrived
	return 0, io.EOF
}

// isWhole says that the output has ended with the mark.
func (r *receipt) isWhole() bool { return string(r.tail) == r.mark }
