package v1alpha1

import (
	"testing"
	"time"
)

func TestDurationParse(t *testing.T) {
	const day = 24 * time.Hour
	for in, want := range map[Duration]time.Duration{
		"30d": 30 * day, "720h": 30 * day, "1h30m": 90 * time.Minute, "1.5h": 90 * time.Minute,
		"1d12h": 36 * time.Hour, "0s": 0, "1500ms": 1500 * time.Millisecond, "3650d": 3650 * day,
		"1y": 365 * day, "2w": 14 * day, "1y30d": 395 * day, "1y1w1d12h": 373*day + 12*time.Hour,
	} {
		if got, err := in.Parse(); err != nil || got != want {
			t.Errorf("%q: got %v, %v, want %v", in, got, err, want)
		}
	}
	for _, in := range []Duration{"", "d", "30", "1d1y", "1d1w", "1.5y", "y", "9999y", "-1h", "-1d", "1d-1h", "1.5d", "1h1d", "1d1d", " 1h", "99999d", "9999d2562047h"} {
		if got, err := in.Parse(); err == nil {
			t.Errorf("%q: got %v, want an error", in, got)
		}
	}
}

func TestNewDuration(t *testing.T) {
	for in, want := range map[time.Duration]Duration{
		0: "0s", 30 * time.Second: "30s", 10 * time.Minute: "10m", 90 * time.Minute: "1h30m", 168 * time.Hour: "168h", time.Hour + time.Second: "1h0m1s",
	} {
		got := NewDuration(in)
		if back, err := got.Parse(); got != want || err != nil || back != in {
			t.Errorf("%v: got %q, which reads as %v, %v; want %q", in, got, back, err, want)
		}
	}
}

func TestTimeParse(t *testing.T) {
	nine := time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)
	for in, want := range map[Time]time.Time{
		"": {}, "2027-01-31T09:00:00Z": nine, "2027-01-31T09:00:00.999Z": nine, "2027-01-31T10:30:00+01:30": nine,
		NewTime(nine.Add(time.Millisecond).In(time.FixedZone("", 3600))): nine,
	} {
		if got, err := in.Parse(); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v, want %v", in, got, err, want)
		}
	}
	for _, in := range []Time{"now", "2027-01-31", "2027-01-31T09:00:00", "2027-02-30T09:00:00Z"} {
		if got, err := in.Parse(); err == nil {
			t.Errorf("%q: got %v, want an error", in, got)
		}
	}
}
