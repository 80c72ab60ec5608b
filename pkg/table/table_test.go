package table

import (
	"sync"
	"testing"
)

func read(t *Table[int], key uint64, rank int64) (value int) {
	t.Update(key, func(held *int) int64 {
		value = *held
		return rank
	})
	return value
}

func TestKeepsEveryKeyWhileThereIsRoom(t *testing.T) {
	table := New[int](1 << 14)
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for key := range uint64(500) {
				table.Update(Mix(1, key), func(n *int) int64 { *n++; return 0 })
			}
		})
	}
	writers.Wait()
	for key := range uint64(500) {
		if got := read(table, Mix(1, key), 0); got != 4 {
			t.Fatalf("key %d counted %d of 4", key, got)
		}
	}
}

func TestAFloodOfKeysEvictsOnlyLowerRanks(t *testing.T) {
	table := New[int](64)
	table.Update(42, func(n *int) int64 { *n = 7; return 100 })
	for key := range uint64(100_000) {
		table.Update(Mix(2, key), func(n *int) int64 {
			if *n != 0 {
				t.Fatal("a new key got an evicted one's value")
			}
			*n = 1
			return 99
		})
	}
	if got := read(table, 42, 100); got != 7 {
		t.Errorf("the highest rank was evicted: got %d", got)
	}
}
