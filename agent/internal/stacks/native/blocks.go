package native

const (
	blockSize = 4 << 10
	blockBits = 8
)

// blockCache holds the parts of files that were read last.
type blockCache struct {
	blocks [][blockSize]byte
	tags   []blockTag
	filled int
}

type blockTag struct {
	site site
	size int
}

func (c *blockCache) held() int { return c.filled*blockSize + len(c.tags)*24 }

// get gives a block, or as much of it as there is. It lasts until the next call.
func (c *blockCache) get(f *file, number int64) []byte {
	if c.blocks == nil {
		if c.blocks = allocate[[blockSize]byte](1 << blockBits); c.blocks == nil {
			return nil
		}
		c.tags = make([]blockTag, len(c.blocks))
	}
	at := site{uint64(f.serial), uint64(number)}
	slot := at.slot(blockBits)
	tag, block := &c.tags[slot], c.blocks[slot][:]
	if tag.site != at {
		if tag.site.serial == 0 {
			c.filled++
		}
		*tag = blockTag{at, f.read(block, number*blockSize)}
	}
	return block[:tag.size]
}
