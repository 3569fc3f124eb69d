package profiles

import (
	"encoding/binary"
)

// pickled is a value from a pickle: a number, a text, or else a collection. A class is only its
// name, and an instance its state. Nothing is looked up or called.
type pickled struct {
	number int64
	text   string
	// items has a dictionary's keys and values in turn.
	items []*pickled
}

// get returns a dictionary's or an instance's value for a key, or an empty one.
func (v *pickled) get(key string) *pickled {
	for i := 0; i+1 < len(v.items); i += 2 {
		if v.items[i].text == key {
			return v.items[i+1]
		}
	}
	return &pickled{}
}

// unpickler knows the opcodes that protocols 4 and 5 use for plain data, by the names in Python's pickletools.
type unpickler struct {
	*Profile
	data        []byte
	stack, memo []*pickled
	marks       []int
}

const (
	opMark, opStop, opNone                             = '(', '.', 'N'
	opBinInt, opBinInt1, opBinInt2, opLong1            = 'J', 'K', 'M', 0x8a
	opBinUnicode, opShortBinUnicode                    = 'X', 0x8c
	opEmptyTuple, opEmptyList, opEmptyDict             = ')', ']', '}'
	opTuple, opTuple1, opTuple2, opTuple3              = 't', 0x85, 0x86, 0x87
	opAppend, opAppends, opSetItem, opSetItems         = 'a', 'e', 's', 'u'
	opMemoize, opBinGet, opLongBinGet                  = 0x94, 'h', 'j'
	opProto, opFrame, opStackGlobal, opNewObj, opBuild = 0x80, 0x95, 0x93, 0x81, 'b'
)

func (p *Profile) unpickle(data []byte) *pickled {
	const opCost = 16
	u := &unpickler{Profile: p, data: data}
	for p.spend(opCost) {
		op := byte(u.unsigned(1))
		if op == opStop {
			return u.top()
		}
		u.execute(op)
	}
	return &pickled{}
}

func (u *unpickler) execute(op byte) {
	switch op {
	case opProto:
		u.take(1)
	case opFrame:
		u.take(8)
	case opMark:
		u.marks = append(u.marks, len(u.stack))
	case opNone, opEmptyTuple, opEmptyList, opEmptyDict:
		u.push(pickled{})
	case opBinInt1:
		u.push(pickled{number: int64(u.unsigned(1))})
	case opBinInt2:
		u.push(pickled{number: int64(u.unsigned(2))})
	case opBinInt:
		u.push(pickled{number: int64(int32(u.unsigned(4)))})
	case opLong1:
		size := u.unsigned(1)
		spare := 64 - 8*min(size, 8)
		u.push(pickled{number: int64(u.unsigned(size)) << spare >> spare})
	case opShortBinUnicode:
		u.push(pickled{text: string(u.take(u.unsigned(1)))})
	case opBinUnicode:
		u.push(pickled{text: string(u.take(u.unsigned(4)))})
	case opTuple:
		u.push(pickled{items: u.popMarked()})
	case opTuple1, opTuple2, opTuple3:
		u.push(pickled{items: u.pop(int(op-opTuple1) + 1)})
	case opAppend:
		u.extend(u.pop(1))
	case opSetItem:
		u.extend(u.pop(2))
	case opAppends, opSetItems:
		u.extend(u.popMarked())
	case opMemoize:
		u.memo = append(u.memo, u.top())
	case opBinGet:
		u.recall(u.unsigned(1))
	case opLongBinGet:
		u.recall(u.unsigned(4))
	case opStackGlobal, opNewObj:
		u.pop(2)
		u.push(pickled{})
	case opBuild:
		state := u.top()
		u.pop(1)
		u.extend(state.items)
	default:
		u.failf("it has the pickle opcode %#x, which no snapshot has", op)
	}
}

func (u *unpickler) take(size uint64) (taken []byte) {
	if size > uint64(len(u.data)) {
		u.failf(cutShort)
		return nil
	}
	taken, u.data = u.data[:size], u.data[size:]
	return taken
}

func (u *unpickler) unsigned(size uint64) uint64 {
	var word [8]byte
	copy(word[:], u.take(size))
	return binary.LittleEndian.Uint64(word[:])
}

func (u *unpickler) push(v pickled) {
	const valueCost = 48
	u.spend(valueCost + len(v.text))
	u.stack = append(u.stack, &v)
}

func (u *unpickler) top() *pickled {
	if len(u.stack) == 0 {
		u.failf(cutShort)
		return &pickled{}
	}
	return u.stack[len(u.stack)-1]
}

func (u *unpickler) pop(count int) (items []*pickled) {
	if count < 0 || count > len(u.stack) {
		u.failf(cutShort)
		return nil
	}
	at := len(u.stack) - count
	items, u.stack = append(items, u.stack[at:]...), u.stack[:at]
	return items
}

func (u *unpickler) popMarked() []*pickled {
	if len(u.marks) == 0 {
		return u.pop(-1)
	}
	at := u.marks[len(u.marks)-1]
	u.marks = u.marks[:len(u.marks)-1]
	return u.pop(len(u.stack) - at)
}

func (u *unpickler) extend(items []*pickled) {
	if top := u.top(); u.spend(16 * len(items)) {
		top.items = append(top.items, items...)
	}
}

func (u *unpickler) recall(index uint64) {
	if index >= uint64(len(u.memo)) {
		u.failf(cutShort)
		return
	}
	u.stack = append(u.stack, u.memo[index])
}
