package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
)

// Command is a program to run in a pod.
type Command struct {
	Pod Key
	// Container may be empty if the pod has only one.
	Container string
	Args      []string
	// Stdin may be nil.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// ExitError says that a command ran, and failed.
type ExitError struct{ Code string }

func (e *ExitError) Error() string { return "exit code " + e.Code }

// keepAlive is how often a silent command's connection is used, so that no proxy drops it.
const keepAlive = 10 * time.Second

// Exec runs a command to its end. It speaks the WebSocket protocol itself, since client-go's
// executors ignore a config's Dial, by which all tunnels and port forwards work here.
func (c *Client) Exec(ctx context.Context, command Command) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	query := url.Values{"command": command.Args, "stdin": {strconv.FormatBool(command.Stdin != nil)}, "stdout": {"true"}, "stderr": {"true"}}
	if command.Container != "" {
		query.Set("container", command.Container)
	}
	socket, err := dialSocket(ctx, c.config, command.Pod, "exec", query, remotecommand.StreamProtocolV5Name)
	if err != nil {
		return &Error{command.Pod, fmt.Errorf("run a command: %w", err)}
	}
	defer socket.CloseNow() //nolint:errcheck // It may be closed already.
	socket.SetReadLimit(-1)
	go func() {
		for Pause(ctx, keepAlive) == nil {
			_ = socket.Ping(ctx) // The reader sees a failure.
		}
	}()
	if command.Stdin != nil {
		go func() {
			if err := feed(ctx, socket, command.Stdin); err != nil {
				cancel(err)
			}
		}()
	}
	if err := receive(ctx, socket.Conn, command); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// inputMessage, with its WebSocket header of 14 bytes, fills a whole number of TLS records. A rest would be a packet of its own.
const inputMessage = 128<<10 - 14

// feed returns only the input's own error. A command that has failed stops reading, and its status says why.
func feed(ctx context.Context, socket socket, input io.Reader) error {
	message := make([]byte, inputMessage)
	message[0] = remotecommand.StreamStdIn
	for {
		n, err := input.Read(message[1:])
		sent := n == 0 || socket.sendWhole(ctx, message[:1+n]) == nil
		switch {
		case !sent:
			return nil
		case errors.Is(err, io.EOF):
			_ = socket.Write(ctx, websocket.MessageBinary, []byte{remotecommand.StreamClose, remotecommand.StreamStdIn})
			return nil
		case err != nil:
			return err
		}
	}
}

// receive passes on the output, until the status comes.
func receive(ctx context.Context, socket *websocket.Conn, command Command) error {
	buffer := make([]byte, 32<<10)
	for {
		_, message, err := socket.Reader(ctx)
		if err == nil {
			_, err = io.ReadFull(message, buffer[:1])
		}
		if err != nil {
			return &Error{command.Pod, fmt.Errorf("the connection broke while a command ran: %w", err)}
		}
		if channel := buffer[0]; channel != remotecommand.StreamErr {
			output := command.Stdout
			if channel == remotecommand.StreamStdErr {
				output = command.Stderr
			}
			if _, err := io.CopyBuffer(struct{ io.Writer }{output}, message, buffer); err != nil {
				return err
			}
			continue
		}
		var status metav1.Status
		switch err := json.NewDecoder(message).Decode(&status); {
		case errors.Is(err, io.EOF): // An empty message opens the channel.
		case err != nil:
			return &Error{command.Pod, err}
		case status.Status == metav1.StatusSuccess:
			return nil
		case status.Reason == remotecommand.NonZeroExitCodeReason && status.Details != nil && len(status.Details.Causes) > 0:
			return &ExitError{status.Details.Causes[0].Message}
		default:
			return &Error{command.Pod, errors.New(status.Message)}
		}
	}
}
