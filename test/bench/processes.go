package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// processorTime returns what the sandbox's processes have used so far, by program.
func (b *bench) processorTime() map[string]time.Duration {
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	b.must(err)
	used := map[string]time.Duration{}
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			// The process has ended.
			continue
		}
		_, rest, _ := strings.Cut(string(stat), "(")
		program, rest, _ := strings.Cut(rest, ") ")
		// These are its own and its ended children's times, in hundredths of a second.
		for _, field := range strings.Fields(rest)[11:15] {
			ticks, _ := strconv.Atoi(field)
			used[program] += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return used
}

// profiled runs a burst of n tokens, and also says who worked how long for each.
func (b *bench) profiled(n int, burst func() time.Duration) (time.Duration, string) {
	before := b.processorTime()
	took := burst()
	after := b.processorTime()
	var shares []string
	for _, program := range []string{"kube-apiserver", "etcd", "provider", "postgres", "crossplane-core", "function"} {
		shares = append(shares, program+" "+ms((after[program]-before[program])/time.Duration(n)))
	}
	return took, strings.Join(shares, ", ")
}
