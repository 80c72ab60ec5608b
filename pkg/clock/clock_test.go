package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestFollowsALeaderAndForgetsItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		if c.Follow(time.Now().Add(Tolerance/2), 0) || c.Follow(time.Now().Add(time.Hour), 2*Tolerance) {
			t.Error("followed a small difference, or a slow reading")
		}
		if !c.Follow(time.Now().Add(time.Minute), 100*time.Millisecond) || c.Offset() != time.Minute+50*time.Millisecond {
			t.Errorf("the offset is %v", c.Offset())
		}
		for c.Offset() != 0 {
			before := c.Now()
			time.Sleep(time.Second)
			if c.Relax(time.Second); c.Now().Sub(before) < 900*time.Millisecond {
				t.Fatal("the fleet's time jumped while it was being corrected")
			}
		}
		c.SetOffset(-time.Hour)
		if !c.Follow(time.Now().Add(time.Millisecond), 0) || c.Offset() != 0 {
			t.Errorf("a mended clock keeps an offset of %v", c.Offset())
		}
	})
}
