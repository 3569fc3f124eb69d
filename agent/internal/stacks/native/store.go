// Package native unwinds and names the stacks of compiled code.
package native

// Store holds what has been read of executable files, for all processes.
type Store struct{}

// NewStore reads processes under procRoot.
func NewStore(procRoot string) *Store { return &Store{} }

// Held is the anonymous memory that it holds, in bytes.
func (s *Store) Held() int64 { return 0 }

// Release gives back its memory and descriptors. Spaces stay usable, and read their files again.
func (s *Store) Release() {}
