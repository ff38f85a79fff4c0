package compare

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/coder/coder/v2/codersdk/drpcsdk"
	"github.com/coder/coder/v2/provisionersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
)

// serveFunc runs one of the two provisioners.
type serveFunc func(context.Context, *provisionersdk.ServeOptions) error

// session speaks to a provisioner as Coder's job runner does.
type session struct {
	t      *testing.T
	stream proto.DRPCProvisioner_SessionClient
	// complaints holds the errors that were logged.
	complaints []string
}

func openSession(t *testing.T, serve serveFunc) *session {
	t.Helper()
	conn, listener := drpcsdk.MemTransportPipe()
	options := &provisionersdk.ServeOptions{Listener: listener, WorkDirectory: t.TempDir()}
	var server sync.WaitGroup
	server.Go(func() {
		if err := serve(t.Context(), options); t.Context().Err() == nil {
			t.Errorf("the provisioner stopped serving: %v", err)
		}
	})
	t.Cleanup(func() {
		conn.Close()
		server.Wait()
	})
	stream, err := proto.NewDRPCProvisionerClient(conn).Session(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(&proto.Request{Type: &proto.Request_Config{Config: &proto.Config{}}}))
	return &session{t: t, stream: stream}
}

func (s *session) ask(request *proto.Request) *proto.Response {
	s.t.Helper()
	require.NoError(s.t, s.stream.Send(request))
	for {
		response, err := s.stream.Recv()
		require.NoError(s.t, err)
		log := response.GetLog()
		if log == nil {
			return response
		}
		if log.Level == proto.LogLevel_ERROR {
			s.complaints = append(s.complaints, log.Output)
		}
	}
}

// refusal returns the error of an answer, with the log that explains it.
func (s *session) refusal(answer interface{ GetError() string }) error {
	if answer.GetError() == "" {
		return nil
	}
	return fmt.Errorf("%s\n%s", answer.GetError(), strings.Join(s.complaints, "\n"))
}

func (s *session) init(archive []byte) error {
	return s.refusal(s.ask(&proto.Request{Type: &proto.Request_Init{Init: &proto.InitRequest{TemplateSourceArchive: archive}}}).GetInit())
}

func (s *session) parse() (*proto.ParseComplete, error) {
	parsed := s.ask(&proto.Request{Type: &proto.Request_Parse{Parse: &proto.ParseRequest{}}}).GetParse()
	return parsed, s.refusal(parsed)
}

// provisioned is what a plan, and perhaps its apply, gave.
type provisioned struct {
	plan  *proto.PlanComplete
	graph *proto.GraphComplete
	state []byte
}

func (s *session) provision(request *proto.PlanRequest, source proto.GraphSource) (provisioned, error) {
	var got provisioned
	got.plan = s.ask(&proto.Request{Type: &proto.Request_Plan{Plan: request}}).GetPlan()
	if err := s.refusal(got.plan); err != nil {
		return got, err
	}
	if source == proto.GraphSource_SOURCE_STATE {
		applied := s.ask(&proto.Request{Type: &proto.Request_Apply{Apply: &proto.ApplyRequest{Metadata: request.Metadata}}}).GetApply()
		if err := s.refusal(applied); err != nil {
			return got, err
		}
		got.state = applied.State
	}
	got.graph = s.ask(&proto.Request{Type: &proto.Request_Graph{Graph: &proto.GraphRequest{Metadata: request.Metadata, Source: source}}}).GetGraph()
	return got, s.refusal(got.graph)
}
