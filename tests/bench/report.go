package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// row is one line of the table. Its figures are in seconds, calls per second or bytes.
type row int

const (
	stdioP50 row = iota
	stdioP99
	stdioRate
	result64K
	result1M
	toolsList
	spawn
	httpP50
	httpRate
	memory
	peakMemory
	rowCount
)

var rows = [rowCount]struct {
	title, unit string
	// per is one unit, and floor the target that the gateway's figure is divided by.
	per   float64
	floor string
}{
	stdioP50:   {"stdio small call, p50", " µs", 1e-6, relay},
	stdioP99:   {"stdio small call, p99", " µs", 1e-6, relay},
	stdioRate:  {"stdio calls/s, 32 in flight", "k", 1e3, relay},
	result64K:  {"stdio 64 KiB result", " ms", 1e-3, relay},
	result1M:   {"stdio 1 MiB result", " ms", 1e-3, relay},
	toolsList:  {"stdio `tools/list`, 52 tools", " ms", 1e-3, relay},
	spawn:      {"Spawn to first list, second start", " ms", 1e-3, relay},
	httpP50:    {"HTTP small call, p50", " µs", 1e-6, direct},
	httpRate:   {"HTTP calls/s, 32 connections", "k", 1e3, direct},
	memory:     {"Resident memory after the small stdio calls", " MiB", 1 << 20, relay},
	peakMemory: {"Peak resident memory, stdio", " MiB", 1 << 20, relay},
}

// report measures the targets in turn, round after round, so that a slow spell falls on all of them.
func (b *bench) report(ctx context.Context) (err error) {
	if b.text, err = os.ReadFile(b.corpusFile()); err != nil {
		return err
	}
	targets := b.targets()
	var measured [rowCount]map[string][]float64
	for r := range measured {
		measured[r] = map[string][]float64{}
	}
	for round := range b.rounds {
		for _, target := range targets {
			fmt.Fprintf(os.Stderr, "round %d of %d: %s\n", round+1, b.rounds, target.name)
			figures, err := b.try(ctx, target)
			if err != nil {
				return err
			}
			for r, figure := range figures {
				measured[r][target.name] = append(measured[r][target.name], figure)
			}
		}
	}

	fmt.Print("| |")
	for _, target := range targets {
		fmt.Printf(" %s |", target.name)
	}
	fmt.Printf(" %s ÷ floor |\n|---|%s\n", gateway, strings.Repeat("---:|", len(targets)+1))
	for r, line := range rows {
		fmt.Printf("| %s |", line.title)
		for _, target := range targets {
			fmt.Printf(" %s |", cell(median(measured[r][target.name])/line.per, line.unit))
		}
		fmt.Printf(" %s |\n", cell(median(measured[r][gateway])/median(measured[r][line.floor]), " × "+strings.ToLower(line.floor)))
	}
	fmt.Printf("\nMedians of %d, %s each. %s/%s, %d cores, %s.\n", b.rounds, b.phase, runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	return nil
}

// median is NaN for what was not measured.
func median(figures []float64) float64 {
	if len(figures) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// cell gives a figure to three digits, or nothing for one that was not measured.
func cell(figure float64, unit string) string {
	if math.IsNaN(figure) || math.IsInf(figure, 0) || figure <= 0 {
		return ""
	}
	return strconv.FormatFloat(figure, 'f', max(0, 2-int(math.Floor(math.Log10(figure)))), 64) + unit
}
