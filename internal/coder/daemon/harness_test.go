package daemon

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/codersdk/drpcsdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"storj.io/drpc/drpcmux"
	"storj.io/drpc/drpcserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// server records what a daemon sends, and lets a test choose the answers.
type server struct {
	proto.DRPCProvisionerDaemonUnimplementedServer
	jobs      chan *proto.AcquiredJob
	waiting   chan struct{}
	completed chan *proto.CompletedJob
	failed    chan *proto.FailedJob

	// lastMinute is assigned to the worker that withdraws its request.
	lastMinute       *proto.AcquiredJob
	cancelOnLogs     bool
	rejectCompletion bool

	mu      sync.Mutex
	dialErr error
	dials   []string
	hangUps []func()
	lines   []string
	file    []byte
}

func newServer() *server {
	return &server{
		jobs:      make(chan *proto.AcquiredJob, 10),
		waiting:   make(chan struct{}, 100),
		completed: make(chan *proto.CompletedJob, 10),
		failed:    make(chan *proto.FailedJob, 10),
	}
}

func (s *server) dial(_ context.Context, worker string) (connection, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dials = append(s.dials, worker)
	if s.dialErr != nil {
		return nil, s.dialErr
	}
	mux := drpcmux.New()
	if err := proto.DRPCRegisterProvisionerDaemon(mux, s); err != nil {
		return nil, err
	}
	conn, listener := drpcsdk.MemTransportPipe()
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_ = drpcserver.NewWithOptions(mux, drpcserver.Options{Manager: drpcsdk.DefaultDRPCOptions(nil)}).Serve(ctx, listener)
	}()
	s.hangUps = append(s.hangUps, func() { _ = conn.Close(); cancel() })
	return proto.NewDRPCProvisionerDaemonClient(conn), nil
}

// answerDials drops all connections, and answers later dials with err.
func (s *server) answerDials(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialErr = err
	for _, hangUp := range s.hangUps {
		hangUp()
	}
	s.hangUps = nil
}

func (s *server) dialed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dials
}

func (s *server) AcquireJobWithCancel(stream proto.DRPCProvisionerDaemon_AcquireJobWithCancelStream) error {
	withdrawn := make(chan struct{})
	go func() {
		_, _ = stream.Recv()
		close(withdrawn)
	}()
	s.waiting <- struct{}{}
	select {
	case job := <-s.jobs:
		return stream.Send(job)
	case <-withdrawn:
		if s.lastMinute != nil {
			return stream.Send(s.lastMinute)
		}
		return stream.Send(&proto.AcquiredJob{})
	}
}

func (s *server) UpdateJob(_ context.Context, update *proto.UpdateJobRequest) (*proto.UpdateJobResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := &proto.UpdateJobResponse{}
	for _, line := range update.GetLogs() {
		if line.GetOutput() != "" {
			s.lines = append(s.lines, line.GetOutput())
			response.Canceled = s.cancelOnLogs
		}
	}
	return response, nil
}

func (s *server) CompleteJob(_ context.Context, job *proto.CompletedJob) (*proto.Empty, error) {
	if s.rejectCompletion {
		return nil, errors.New("duplicate agent name")
	}
	s.completed <- job
	return &proto.Empty{}, nil
}

func (s *server) FailJob(_ context.Context, job *proto.FailedJob) (*proto.Empty, error) {
	s.failed <- job
	return &proto.Empty{}, nil
}

func (s *server) UploadFile(stream proto.DRPCProvisionerDaemon_UploadFileStream) error {
	file, err := provisionersdk.HandleReceivingDataUpload(stream)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file, err = file.Complete(); err != nil {
		return err
	}
	return stream.SendAndClose(&proto.Empty{})
}

func (s *server) DownloadFile(request *proto.FileRequest, stream proto.DRPCProvisionerDaemon_DownloadFileStream) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	header, pieces := sdkproto.BytesToDataUpload(request.GetUploadType(), s.file)
	err := stream.Send(&sdkproto.FileUpload{Type: &sdkproto.FileUpload_DataUpload{DataUpload: header}})
	for _, piece := range pieces {
		err = errors.Join(err, stream.Send(&sdkproto.FileUpload{Type: &sdkproto.FileUpload_ChunkPiece{ChunkPiece: piece}}))
	}
	return err
}

// steps is a provisioner whose Init and Apply a test writes.
type steps struct {
	init  func(*provisionersdk.InitRequest) *sdkproto.InitComplete
	apply func(*provisionersdk.Session, *sdkproto.ApplyRequest, <-chan struct{}) *sdkproto.ApplyComplete
}

func (p steps) Init(_ *provisionersdk.Session, r *provisionersdk.InitRequest, _ <-chan struct{}) *sdkproto.InitComplete {
	if p.init == nil {
		return &sdkproto.InitComplete{}
	}
	return p.init(r)
}

func (steps) Parse(*provisionersdk.Session, *sdkproto.ParseRequest, <-chan struct{}) *sdkproto.ParseComplete {
	return &sdkproto.ParseComplete{}
}

func (steps) Plan(*provisionersdk.Session, *sdkproto.PlanRequest, <-chan struct{}) *sdkproto.PlanComplete {
	return &sdkproto.PlanComplete{}
}

func (p steps) Apply(s *provisionersdk.Session, r *sdkproto.ApplyRequest, canceled <-chan struct{}) *sdkproto.ApplyComplete {
	if p.apply == nil {
		return &sdkproto.ApplyComplete{State: []byte("state")}
	}
	return p.apply(s, r, canceled)
}

func (steps) Graph(*provisionersdk.Session, *sdkproto.GraphRequest, <-chan struct{}) *sdkproto.GraphComplete {
	return &sdkproto.GraphComplete{}
}

// running is a daemon under test.
type running struct {
	*Daemon
	drain  func()
	exited chan error
}

func start(t *testing.T, s *server, opts Options) running {
	t.Helper()
	opts.Dial, opts.WorkDir = s.dial, t.TempDir()
	if opts.Workers == nil {
		opts.Workers = []string{"only"}
	}
	if opts.Provisioner == nil {
		opts.Provisioner = steps{}
	}
	ctx, drain := context.WithCancel(context.Background())
	r := running{Daemon: New(opts), drain: drain, exited: make(chan error, 1)}
	go func() {
		defer close(r.exited)
		r.exited <- r.Run(ctx)
	}()
	t.Cleanup(func() {
		drain()
		require.NoError(t, receive(t, r.exited))
		s.answerDials(nil)
	})
	return r
}

func build(id string) *proto.AcquiredJob {
	return &proto.AcquiredJob{JobId: id, Provisioner: "terraform", Type: &proto.AcquiredJob_WorkspaceBuild_{
		WorkspaceBuild: &proto.AcquiredJob_WorkspaceBuild{Metadata: &sdkproto.Metadata{WorkspaceId: "workspace-of-" + id}},
	}}
}

const patience = time.Minute

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, 5*time.Millisecond)
}

// entries is a log sink.
type entries struct {
	mu   sync.Mutex
	seen []slog.SinkEntry
}

func (e *entries) LogEntry(_ context.Context, entry slog.SinkEntry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.seen = append(e.seen, entry)
}

func (*entries) Sync() {}
