package scenario

import "time"

// event is the next packet of a train, or the next arrival of a source.
type event struct {
	first  packet
	train  train
	index  int
	source *arrivals
}

// queue is a heap of events by time. It is written out because container/heap, through its
// interface calls, would be the larger part of the generator's time.
type queue struct {
	heap  []slot
	spare []*event
}

type slot struct {
	at    time.Duration
	event *event
}

const heapArity = 4

// add returns an event for the caller to fill in.
func (q *queue) add(at time.Duration) *event {
	if len(q.spare) == 0 {
		block := make([]event, 64)
		for i := range block {
			q.spare = append(q.spare, &block[i])
		}
	}
	e := q.spare[len(q.spare)-1]
	q.spare = q.spare[:len(q.spare)-1]
	i := len(q.heap)
	q.heap = append(q.heap, slot{})
	for ; i > 0 && q.heap[(i-1)/heapArity].at > at; i = (i - 1) / heapArity {
		q.heap[i] = q.heap[(i-1)/heapArity]
	}
	q.heap[i] = slot{at, e}
	return e
}

func (q *queue) removeFirst() {
	last := len(q.heap) - 1
	q.spare = append(q.spare, q.heap[0].event)
	q.heap[0] = q.heap[last]
	if q.heap = q.heap[:last]; last > 0 {
		q.postponeFirst(q.heap[0].at)
	}
}

func (q *queue) postponeFirst(at time.Duration) {
	moved, i := slot{at, q.heap[0].event}, 0
	for {
		earliest, earliestAt := i, at
		for c := i*heapArity + 1; c < min((i+1)*heapArity+1, len(q.heap)); c++ {
			if q.heap[c].at < earliestAt {
				earliest, earliestAt = c, q.heap[c].at
			}
		}
		if earliest == i {
			q.heap[i] = moved
			return
		}
		q.heap[i], i = q.heap[earliest], earliest
	}
}
