package main

import (
	"fmt"
	"time"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// besideRelease times the release and this build in turns, in one sandbox, so that
// both see the same machine. It reports the median of the rounds.
func (b *bench) besideRelease() {
	versions := []string{harness.ReleaseVersion, harness.BuildVersion}
	measures := []struct {
		what string
		time func() time.Duration
	}{
		{"Apply to Ready, one OperatorToken, median of 51", b.timeSingle},
		{fmt.Sprintf("%d OperatorTokens, all Ready", *small), b.timeSmallBurst},
	}

	cluster := harness.New(b)
	times := map[[2]string][]time.Duration{}
	for range *rounds {
		for _, version := range versions {
			cluster.Install(version)
			b.installed = version
			b.followTokens()
			for _, m := range measures {
				key := [2]string{m.what, version}
				times[key] = append(times[key], m.time())
			}
		}
	}
	for _, m := range measures {
		release, build := median(times[[2]string{m.what, harness.ReleaseVersion}]), median(times[[2]string{m.what, harness.BuildVersion}])
		slower := 100 * (ratio(build, release) - 1)
		b.report(m.what+", beside the release", slower <= 10, "+10%", "%s; the release %s; %+.0f%%", ms(build), ms(release), slower)
	}
}

func (b *bench) timeSingle() time.Duration {
	f := b.newFleet(asSuperuser)
	defer f.dissolve()
	times := make([]time.Duration, 51)
	for i := range times {
		times[i] = f.timeOne(i)
	}
	return median(times)
}

func (b *bench) timeSmallBurst() time.Duration {
	f := b.newFleet(asSuperuser)
	defer f.dissolve()
	took, shares := b.profiled(*small, func() time.Duration { return f.burst(*small) })
	b.mention(fmt.Sprintf("Processor time for each of %d tokens, %s", *small, b.installed), "%s", shares)
	return took
}
