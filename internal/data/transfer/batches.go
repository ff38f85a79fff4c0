package transfer

import (
	"cmp"
	"fmt"
	"slices"
)

// margin is the room that a replacement leaves for folders, and for the pieces of a file with holes.
const margin = 256 << 10

// spareInodes is how many files a replacement would like to leave running programs to make.
const spareInodes = 100

// manyBatches is how many make a replacement slow, since each takes two commands.
const manyBatches = 100

// fitsBeside says whether new files can wait beside the old ones, and leave running programs some room.
func fitsBeside(size, free int64) bool { return size+margin <= free-min(free/10, 1<<30) }

// NoRoomError says that a volume cannot take the new files. Nothing has been changed.
type NoRoomError struct {
	// Path is set if all files fit, but this one does not while the file that it replaces is still there.
	Path       string
	Size, Room int64
}

func (e *NoRoomError) Error() string {
	if e.Path != "" {
		return fmt.Sprintf("%q takes %s, and there is room for %s beside the file that it replaces", e.Path[1:], Size(e.Size), Size(e.Room))
	}
	return fmt.Sprintf("the files take %s, and there is room for %s", Size(e.Size), Size(e.Room))
}

// change is a new file, with the room that it takes and the room that its predecessor gives back.
type change struct {
	name          string
	takes, yields int64
}

// turn orders changes so that room is won before it is spent: smaller files, equal ones, larger ones, and new ones.
func (c change) turn() int {
	if c.yields == 0 {
		return 2
	}
	return cmp.Compare(c.takes, c.yields)
}

// batch names files that are staged together, and then replace their predecessors.
type batch map[string]bool

// schedule divides changes, which are in the archive's order, into batches that each fit into the room that is free
// at their time. Each list of batches is in that order too, so it takes one reading of the archive.
// inodes is how many are free once all new files are there.
func schedule(changes []change, free int64, inodes int) (readings [][]batch, _ error) {
	all := NoRoomError{Room: free - margin}
	for _, c := range changes {
		all.Size, all.Room = all.Size+c.takes, all.Room+c.yields
	}
	if all.Room = max(all.Room, 0); all.Size > all.Room {
		return nil, &all
	}
	free -= margin
	var budget int64
	changes = slices.SortedStableFunc(slices.Values(changes), func(a, b change) int { return a.turn() - b.turn() })
	for i, c := range changes {
		if c.takes > free && c.takes > 0 {
			return nil, &NoRoomError{Path: c.name, Size: c.takes, Room: max(free, 0)}
		}
		isNewTurn := i == 0 || c.turn() != changes[i-1].turn()
		if isNewTurn {
			readings = append(readings, nil)
		}
		reading := &readings[len(readings)-1]
		// Half of the room stays for running programs, which may also hold replaced files open. Each file may bring a folder along.
		if isNewTurn || c.takes+BlockSize > budget || len((*reading)[len(*reading)-1]) >= max(inodes, spareInodes)/4 {
			*reading, budget = append(*reading, batch{}), (free+margin)/2
		}
		(*reading)[len(*reading)-1][c.name] = true
		budget, free = budget-c.takes-BlockSize, free-c.takes+c.yields
	}
	return readings, nil
}
