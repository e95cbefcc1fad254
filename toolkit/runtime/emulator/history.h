// The latest accesses to each piece of memory that a block has touched, in a bounded store.
namespace {

// A SAME_WRITE stores what was there already, so no reader can tell whether it has happened.
enum Kind { READ, WRITE, SAME_WRITE, ATOMIC };

// One access. The tick is uppermost, so that a single comparison tells whether it is recent.
struct Stamp {
  static constexpr int SHARED_BIT = 19, KIND_SHIFT = 20, THREAD_SHIFT = 22, TICK_SHIFT = 32;
  u64 bits;

  static Stamp at(Tick tick) { return {u64(tick) << TICK_SHIFT}; }
  Tick tick() const { return bits >> TICK_SHIFT; }
  int thread() const { return unsigned(bits) >> THREAD_SHIFT; }
  Kind kind() const { return Kind(bits >> KIND_SHIFT & 3); }
  unsigned site() const { return bits % (1 << SHARED_BIT); }
  bool is_shared() const { return bits >> SHARED_BIT & 1; }  // other threads have stored this write's value too
  Stamp as(Kind kind) const { return {(bits & ~(3ull << KIND_SHIFT)) | u64(kind) << KIND_SHIFT}; }
};

// Bytes that have only ever been accessed together.
struct Cell {
  Stamp write;
  Stamp others[2];  // of the accesses since: the first, and the one whose thread is farthest from it
  u64 value;        // a digest of what `write` stored
};

constexpr word PAGE_BYTES = 256, LARGEST_CELL_BYTES = 16;
constexpr u64 NO_VALUE = 0xD6E8FEB86659FD93ull;

// A page's cells are as large as the accesses to it allow, so a `float4` costs no more than a `char`.
struct Page {
  word number;
  Tick made;
  unsigned cell_shift : 8, first_cell : 24;  // a cell covers 2^cell_shift bytes
};

// Cells are reused without clearing, since the stamps left in them are older than `since`.
template <word MOST_CELLS, int SLOT_BITS> class History {
 public:
  bool is_recent(Stamp stamp) const { return stamp.bits >= since.bits; }

  // Gives back the memory of the cells beyond a lower limit.
  void limit_cells(word count) {
    const word limit = count < MOST_CELLS ? count / CELLS_PER_STEP * CELLS_PER_STEP : MOST_CELLS;
    if (most_cells_used > limit) {
      wipe(cells + limit, (MOST_CELLS - limit) * sizeof(Cell));
      most_cells_used = limit;
    }
    cell_limit = limit;
  }

  // For when ticks start again from 0.
  void clear() {
    wipe(pages, sizeof pages);
    wipe(cells, sizeof cells);
  }

  void forget_before(Tick tick) {
    since = Stamp::at(tick);
    cell_count = page_count = 0;
  }

  // The cell for exactly these bytes, if the first look finds one.
  INLINE Cell* quick_cell(word address, word bytes) {
    const word number = address / PAGE_BYTES;
    const Page& page = pages[scatter(number, SLOT_BITS)];
    const bool is_one_cell = bytes == 1u << page.cell_shift && address % bytes == 0;
    if (page.number != number || page.made < since.tick() || !is_one_cell) return nullptr;
    return cells + page.first_cell + address % PAGE_BYTES / bytes;
  }

  // The page that holds `address`, with cells of at most 2^cell_shift bytes. Null if the store is full.
  INLINE const Page* page_for(word address, unsigned cell_shift) {
    const word number = address / PAGE_BYTES;
    word slot = scatter(number, SLOT_BITS);
    while (pages[slot].made >= since.tick() && pages[slot].number != number) slot = (slot + 1) % SLOTS;
    Page& page = pages[slot];
    const bool exists = page.made >= since.tick();
    if (exists && page.cell_shift <= cell_shift) return &page;

    const word count = PAGE_BYTES >> cell_shift;
    if (cell_count + count > cell_limit || page_count == SLOTS / 2) return nullptr;
    if (exists) split(page, cell_shift, cells + cell_count);
    else page_count++;
    page = {number, since.tick(), cell_shift, unsigned(cell_count)};
    cell_count += count;
    if (most_cells_used < cell_count) most_cells_used = cell_count;
    return &page;
  }

  Cell* cell_at(const Page& page, word address) {
    return cells + page.first_cell + (address % PAGE_BYTES >> page.cell_shift);
  }

 private:
  static constexpr word SLOTS = 1 << SLOT_BITS, CELLS_PER_STEP = SYSTEM_PAGE_BYTES / sizeof(Cell);
  Stamp since;
  word cell_count, cell_limit, most_cells_used, page_count;
  Page pages[SLOTS];
  alignas(SYSTEM_PAGE_BYTES) Cell cells[MOST_CELLS];

  void split(const Page& page, unsigned cell_shift, Cell* smaller) {
    for (word i = 0; i < PAGE_BYTES >> cell_shift; i++) {
      smaller[i] = *cell_at(page, i << cell_shift);
      smaller[i].value = NO_VALUE;
    }
  }
};

}  // namespace
