package store_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	. "vanzik.dev/mcp-gateway/engine/store/storetest"
)

// contract is what every backend must do. Each case gets an empty site.
func contract(t *testing.T, fresh func(*testing.T) Site) {
	for name, test := range map[string]func(*testing.T, Site){
		"values": testValues, "expiry": testExpiry, "update": testUpdate, "watch": testWatch, "lock": testLock, "closed": testClosed,
		"racing processes": testRacingProcesses, "killed processes": testKilledProcesses, "killed lock holder": testKilledLockHolder,
		"limits": testLimits, "refill": testRefill, "concurrent limit": testConcurrentLimit,
		"history": testHistory, "undo": testUndo, "bounded history": testBoundedHistory,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

func TestContractOfSQLiteAndMemory(t *testing.T) {
	contract(t, func(t *testing.T) Site { return Site{Dir: t.TempDir()} })
}

const (
	increments  = 25
	sharedLimit = 100
)

func TestMain(m *testing.M) {
	ctx := context.Background()
	Main(m, map[string]func(*store.Store){
		"count": func(st *store.Store) {
			for range increments {
				fmt.Println(increment(st))
			}
		},
		"count for ever": func(st *store.Store) {
			for {
				fmt.Println(increment(st))
			}
		},
		"hold": func(st *store.Store) {
			defer Must(st.Records.Lock(ctx, "held"))()
			fmt.Println("locked")
			time.Sleep(time.Minute)
		},
		"admit": func(st *store.Store) {
			for range sharedLimit {
				if Must(st.Live.Admit(ctx, "ana", "a:b", daily("k", sharedLimit))).Admitted {
					fmt.Println("admitted")
				}
			}
		},
	})
}

func increment(st *store.Store) (n int) {
	err := st.Records.Update(context.Background(), "a", "n", 0, func(old []byte) ([]byte, error) {
		n, _ = strconv.Atoi(string(old))
		n++
		return []byte(strconv.Itoa(n)), nil
	})
	return Must(n, err)
}

// The processes also race to create the store.
func testRacingProcesses(t *testing.T, at Site) {
	counts := at.Race(t, "count", 4)
	slices.Sort(counts)
	Equal(t, "distinct counts", len(slices.Compact(counts)), 4*increments)
	Equal(t, "total", increment(at.Open(t)), 4*increments+1)
}

func testKilledProcesses(t *testing.T, at Site) {
	st := at.Open(t)
	next, _ := watch(t, st, "a")
	seen := map[int]bool{}
	for round := range 4 {
		processes := at.Start(t, "count for ever", 2)
		Must(processes[0].Output.Peek(1))
		time.Sleep(time.Duration(round) * time.Millisecond)
		highest := 0
		for _, word := range append(processes[0].Kill(), processes[1].Kill()...) {
			n := Must(strconv.Atoi(word))
			Equal(t, word+" was given twice", seen[n], false)
			seen[n], highest = true, max(highest, n)
		}
		Equal(t, "every reported write is kept", increment(st) > highest, true)
	}
	for next() != "n" {
		t.Log("told to reread")
	}
}

func testKilledLockHolder(t *testing.T, at Site) {
	holder := at.Start(t, "hold", 1)[0]
	Equal(t, "holder", Must(holder.Output.ReadString('\n')), "locked\n")
	holder.Kill()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	Must(at.Open(t).Records.Lock(ctx, "held"))()
}
