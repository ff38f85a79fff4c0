// Package bench holds the benchmarks behind docs/performance.md. Each measures
// both sides of a ratio in one run, once: run them with -benchtime=1x.
package bench
