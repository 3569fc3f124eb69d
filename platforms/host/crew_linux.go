package host

// crew does jobs that can wait, on a fixed number of goroutines.
type crew struct {
	jobs    chan func()
	stopped chan struct{}
}

func newCrew(size int) *crew {
	const backlog = 4096 // A sandbox has one job at a time.
	c := &crew{jobs: make(chan func(), backlog), stopped: make(chan struct{})}
	for range size {
		go func() {
			for job := range c.jobs {
				select {
				case <-c.stopped:
				default:
					job()
				}
			}
		}()
	}
	return c
}

// hasRoom holds until the next job is sent, since that is done under the Prober's lock.
func (c *crew) hasRoom() bool { return len(c.jobs) < cap(c.jobs) }

func (c *crew) stop() {
	close(c.stopped)
	close(c.jobs)
}
