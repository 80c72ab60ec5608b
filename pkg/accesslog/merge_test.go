package accesslog

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const epoch = 1_800_000_000_000

func nativeAt(offsets ...int64) string {
	var log strings.Builder
	for _, offset := range offsets {
		fmt.Fprintf(&log, `{"client_ip":"192.0.2.1","uri":"/","ts":%d}`+"\n", epoch+offset)
	}
	return log.String()
}

// everySecond returns n offsets, a second apart.
func everySecond(from, n int64) (offsets []int64) {
	for i := range n {
		offsets = append(offsets, (from+i)*1000)
	}
	return offsets
}

// merged returns the entries of each stretch, which must be in order.
func merged(t rapid.TB, reorder int, texts ...string) (stretches [][]Entry, moved int64) {
	t.Helper()
	var logs []Log
	for i, text := range texts {
		logs = append(logs, Log{fmt.Sprint("log-", i), strings.NewReader(text)})
	}
	m := NewMerger(logs, Options{})
	m.reorder = reorder
	var entries []Entry
	for {
		e, err := m.Next()
		switch {
		case errors.Is(err, io.EOF):
			if stretches, entries = append(stretches, entries), nil; !m.NextStretch() {
				return stretches, m.Moved()
			}
		case err != nil:
			t.Fatal(err)
		case len(entries) > 0 && e.Time < entries[len(entries)-1].Time:
			t.Fatalf("line %d of %s goes back in time", e.Line, e.Node)
		default:
			entries = append(entries, *e)
		}
	}
}

func offsets(entries []Entry) (times []int64) {
	for _, e := range entries {
		times = append(times, e.Time-epoch)
	}
	return times
}

func TestMergingEqualsSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var texts []string
		var all []int64
		for range rapid.IntRange(1, 3).Draw(t, "logs") {
			times := everySecond(rapid.Int64Range(10, 99).Draw(t, "start"), rapid.Int64Range(0, 150).Draw(t, "lines"))
			for i := range times {
				times[i] -= rapid.Int64Range(0, 5000).Draw(t, "late")
			}
			texts, all = append(texts, nativeAt(times...)), append(all, times...)
		}
		slices.Sort(all)
		if got, moved := merged(t, 32, texts...); len(got) != 1 || moved != 0 || !slices.Equal(offsets(got[0]), all) {
			t.Fatalf("got %d stretches, the first %v; want %v", len(got), offsets(got[0]), all)
		}
	})
}

func TestNoOrderLosesALine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var log strings.Builder
		seconds := rapid.SliceOfN(rapid.IntRange(0, 20), 0, 200).Draw(t, "seconds")
		for _, s := range seconds {
			fraction := rapid.SampledFrom([]string{"", ".5"}).Draw(t, "fraction")
			fmt.Fprintf(&log, `{"ip":"::1","uri":"/","time":%d%s}`+"\n", epoch/1000+s, fraction)
		}
		stretches, _ := merged(t, rapid.IntRange(1, 20).Draw(t, "reorder"), log.String())
		lines := map[int64]int{}
		for _, e := range slices.Concat(stretches...) {
			if lines[e.Line]++; lines[e.Line] > 1 {
				t.Fatalf("line %d came twice", e.Line)
			}
		}
		if len(lines) != len(seconds) {
			t.Fatalf("%d of %d lines came", len(lines), len(seconds))
		}
	})
}

func TestAStragglerTakesTheTimeAroundIt(t *testing.T) {
	got, moved := merged(t, 8, nativeAt(slices.Concat(everySecond(0, 100), []int64{500}, everySecond(100, 5))...))
	if times := offsets(got[0]); len(got) != 1 || moved != 1 || got[0][100].Line != 101 || times[100] != 100_000 {
		t.Errorf("moved %d: %v", moved, times)
	}
}

func TestLogsJoinedEndToEndDoNotBecomeAFlood(t *testing.T) {
	day := everySecond(0, 3*stepBackLines)
	got, moved := merged(t, 8, nativeAt(day...)+nativeAt(day...))
	if len(got) != 2 || moved != 0 || !slices.Equal(offsets(got[0]), day) || !slices.Equal(offsets(got[1]), day) {
		t.Errorf("got %d stretches with %d lines moved, want the day twice", len(got), moved)
	}
}

func TestALineFromTheFutureHoldsNothingBack(t *testing.T) {
	const future = 1e12
	got, moved := merged(t, 8, nativeAt(append([]int64{future}, everySecond(0, 100)...)...), nativeAt(everySecond(0, 100)...))
	if times := offsets(got[0]); len(got) != 1 || moved != 0 || times[200] != future {
		t.Errorf("got %d stretches, moved %d: %v", len(got), moved, times)
	}
}

func TestWholeSecondsAreNeitherBurstsNorClockwork(t *testing.T) {
	for _, perSecond := range []int{1, 10, 90} {
		var log strings.Builder
		for i := range 100 * perSecond {
			at := time.UnixMilli(epoch + int64(i/perSecond)*1000).UTC().Format("02/Jan/2006:15:04:05 -0700")
			fmt.Fprintf(&log, "192.0.2.1 - - [%s] \"GET / HTTP/1.1\" 200 1\n", at)
		}
		stretches, _ := merged(t, 1000, log.String(), log.String())
		entries := slices.DeleteFunc(stretches[0], func(e Entry) bool { return e.Node != "log-1" })
		times, mean := offsets(entries), 1000/float64(perSecond)
		var variance float64
		for i, e := range entries {
			if e.Line != int64(i+1) || times[i]/1000 != int64(i/perSecond) {
				t.Fatalf("%d a second: line %d came at place %d, %d ms in", perSecond, e.Line, i+1, times[i])
			}
			if i > 0 {
				variance += math.Pow(float64(times[i]-times[i-1])-mean, 2) / float64(len(entries))
			}
		}
		if variation := math.Sqrt(variance) / mean; variation < 0.3 || variation > 0.6 {
			t.Errorf("%d a second: intervals vary by %.2f of their mean", perSecond, variation)
		}
	}
}
