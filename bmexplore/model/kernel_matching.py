"""Extending a few pairs of a site and its image to a map that keeps a graph's edges.

The *mark* of an unmatched site says which matched sites it touches. A site and its image must have
the same mark, so a site is matched as soon as its mark is unique on both sides. The map may stay
partial, as a translation does at an open edge.
"""

from typing import NamedTuple

from bmexplore.kernels.jit import Array, helper, kernel

UNMATCHED = -1
#: `match` returns one of these, or else a site that has several possible images.
FINISHED = -1
CONTRADICTION = -2


class Matching(NamedTuple):
    """A graph and a partial map of its sites. Arrays have one element per site, unless noted."""

    start: Array  # the neighbours of site i are neighbours[start[i] : start[i + 1]]
    neighbours: Array
    most_neighbours: int
    tag: Array  # a random word; a mark is the sum of the tags of the matched neighbours
    image: Array
    source: Array  # the inverse of `image`
    mark: Array
    mark_as_image: Array
    matched: Array  # the matched sites, in the order in which they were matched
    queue: Array  # a ring of the matched sites whose neighbours must be looked at again
    is_queued: Array
    counts: Array  # three numbers: the matched sites, and the entries put into and taken from queue


MATCHED, _QUEUED, _TAKEN = range(3)


@helper
def _enqueue(matching: Matching, site: int) -> None:
    if not matching.is_queued[site]:
        matching.is_queued[site] = True
        matching.queue[matching.counts[_QUEUED] % len(matching.queue)] = site
        matching.counts[_QUEUED] += 1


@helper
def _pair(matching: Matching, site: int, image: int) -> None:
    """Match a site with its image, and update the marks around both."""
    matching.image[site] = image
    matching.source[image] = site
    matching.matched[matching.counts[MATCHED]] = site
    matching.counts[MATCHED] += 1
    _enqueue(matching, site)
    for slot in range(matching.start[site], matching.start[site + 1]):
        neighbour = matching.neighbours[slot]
        matching.mark[neighbour] += matching.tag[site]
        if matching.image[neighbour] != UNMATCHED:
            _enqueue(matching, neighbour)
    for slot in range(matching.start[image], matching.start[image + 1]):
        matching.mark_as_image[matching.neighbours[slot]] += matching.tag[site]


@helper
def _clear(matching: Matching) -> None:
    """Undo the last map. This takes time only for the sites that it matched."""
    for index in range(matching.counts[MATCHED]):
        site = matching.matched[index]
        image = matching.image[site]
        for slot in range(matching.start[site], matching.start[site + 1]):
            matching.mark[matching.neighbours[slot]] = 0
        for slot in range(matching.start[image], matching.start[image + 1]):
            matching.mark_as_image[matching.neighbours[slot]] = 0
        matching.image[site] = UNMATCHED
        matching.source[image] = UNMATCHED
        matching.is_queued[site] = False
    for index in range(len(matching.counts)):
        matching.counts[index] = 0


@helper
def _with_mark(
    matching: Matching, centre: int, partners: Array, marks: Array, mark: int
) -> tuple[int, int]:
    """Return how many neighbours of `centre` have this mark and no partner, and one of them."""
    count, found = 0, UNMATCHED
    for slot in range(matching.start[centre], matching.start[centre + 1]):
        neighbour = matching.neighbours[slot]
        if partners[neighbour] == UNMATCHED and marks[neighbour] == mark:
            count += 1
            found = neighbour
    return count, found


@helper
def _match_neighbours(matching: Matching, centre: int) -> int:
    """Match those neighbours of a matched site that have no choice. Return as `match` does."""
    start = matching.start
    image = int(matching.image[centre])
    fewer_neighbours = min(start[centre + 1] - start[centre], start[image + 1] - start[image])
    result = FINISHED
    for slot in range(start[centre], start[centre + 1]):
        site = int(matching.neighbours[slot])
        if matching.image[site] != UNMATCHED:
            continue
        mark = matching.mark[site]
        twins, _ = _with_mark(matching, centre, matching.image, matching.mark, mark)
        images, found = _with_mark(matching, image, matching.source, matching.mark_as_image, mark)
        if twins == 1 and images == 1:
            _pair(matching, site, found)
        elif twins != images and fewer_neighbours == matching.most_neighbours:
            # Only an open edge, where neighbours are missing, would excuse the difference.
            return CONTRADICTION
        elif twins == images:
            result = site
    return result


@kernel
def match(matching: Matching, seeds: Array, enough: int) -> int:
    """Make the map that follows from `seeds`, whose rows hold a site and its image.

    Returns FINISHED if `enough` sites are matched or no more can be, CONTRADICTION if no map has
    these seeds, and otherwise a site whose image must be chosen before the map can grow.
    """
    _clear(matching)
    for row in range(len(seeds)):
        _pair(matching, seeds[row, 0], seeds[row, 1])
    counts = matching.counts
    while counts[_TAKEN] < counts[_QUEUED]:
        if counts[MATCHED] >= enough:
            return FINISHED
        centre = int(matching.queue[counts[_TAKEN] % len(matching.queue)])
        counts[_TAKEN] += 1
        matching.is_queued[centre] = False
        if _match_neighbours(matching, centre) == CONTRADICTION:
            return CONTRADICTION
    for index in range(counts[MATCHED]):
        result = _match_neighbours(matching, int(matching.matched[index]))
        if result != FINISHED:
            return result
    return FINISHED
