package service

import (
	"testing"
	"time"
)

func TestOneBrokenPathIsExcusedOnlyWhileOthersAreServed(t *testing.T) {
	const home, broken, another = 1, 2, 3
	var b brokenPath
	for i, step := range []struct {
		second          int64
		path            uint64
		failed, excused bool
	}{
		{0, home, false, false}, {1, broken, true, false}, {1, broken, true, false},
		{2, home, false, false}, {3, broken, true, true}, {4, broken, false, false}, {6, broken, true, true},
		{8, broken, true, false},
		{9, home, false, false}, {9, another, true, false}, {9, broken, true, false}, {9, broken, true, false},
	} {
		if got := b.excuses(step.path, step.failed, (1000+step.second)*int64(time.Second)); got != step.excused {
			t.Errorf("step %d: excused is %v", i, got)
		}
	}
}
