package daemon

import (
	"context"
	"fmt"
	"time"

	"cdr.dev/slog/v3"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// NewTracing returns a provider that exports as the standard OTEL_* variables
// say, and a function that sends the last spans.
func NewTracing(ctx context.Context, log slog.Logger) (trace.TracerProvider, func(), error) {
	ctx = context.WithoutCancel(ctx)
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "provisionerd")), resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("set up tracing: %w", err)
	}
	exporter, err := otlptracegrpc.New(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("set up tracing: %w", err)
	}
	warn := func(err error) { log.Warn(ctx, "cannot export traces", slog.F("error", err.Error())) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(warn))
	// The SDK carries a job's trace to the provisioner by the global propagator.
	otel.SetTextMapPropagator(propagation.TraceContext{})
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	return provider, func() {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			warn(err)
		}
	}, nil
}
