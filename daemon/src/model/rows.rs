//! Columnar views and buffers of the rows of one series.

/// Consecutive rows of one series, by column. Every value is finite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rows<'a> {
    /// One slice per field.
    pub columns: &'a [&'a [f64]],
    /// 1-based input row numbers. Empty unless the model tracks rows.
    pub row_numbers: &'a [u64],
    /// Timestamps in Unix seconds, not necessarily monotonic. Empty if unused.
    pub times: &'a [f64],
    /// Whether the timestamps are calendar times from a file, in which a step back is not a clock reset.
    pub is_recorded: bool,
    /// Under time-based retention, the present of all series, which confirms a leap in one.
    pub present_tick: i64,
}

impl Rows<'_> {
    /// Returns the row count.
    pub fn len(&self) -> usize {
        self.columns.first().map_or(0, |column| column.len())
    }

    /// Whether the row count is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// An owned buffer of rows of one series.
pub struct RowBuffer {
    row_count: usize,
    columns: Vec<Vec<f64>>,
    row_numbers: Vec<u64>,
    times: Vec<f64>,
}

impl RowBuffer {
    /// Creates an empty buffer with `field_count` columns.
    pub fn new(field_count: usize) -> Self {
        Self {
            row_count: 0,
            columns: vec![Vec::new(); field_count],
            row_numbers: Vec::new(),
            times: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.row_count == 0
    }

    pub fn count_rows(&self) -> usize {
        self.row_count
    }

    /// Stably sorts rows that have timestamps and no row numbers.
    pub fn sort_by_time_key(&mut self, compute_key: impl Fn(f64) -> i64) {
        let mut order: Vec<_> = self
            .times
            .iter()
            .map(|&time| compute_key(time))
            .zip(0..)
            .collect();
        order.sort_by_key(|&(key, _)| key);
        for column in self.columns.iter_mut().chain([&mut self.times]) {
            *column = order
                .iter()
                .map(|&(_, index): &(i64, usize)| column[index])
                .collect();
        }
    }

    /// Removes the first of rows that have timestamps and no row numbers.
    pub fn drop_first_rows(&mut self, row_count: usize) {
        self.row_count -= row_count;
        for column in self.columns.iter_mut().chain([&mut self.times]) {
            column.drain(..row_count);
        }
    }

    /// Appends the row of `rows` at `index`.
    #[inline(always)]
    pub fn push(&mut self, rows: &Rows, index: usize) {
        self.row_count += 1;
        for (buffer_column, column) in self.columns.iter_mut().zip(rows.columns) {
            buffer_column.push(column[index]);
        }
        if let Some(&number) = rows.row_numbers.get(index) {
            self.row_numbers.push(number);
        }
        if let Some(&time) = rows.times.get(index) {
            self.times.push(time);
        }
    }

    pub fn extend(&mut self, rows: &Rows) {
        self.row_count += rows.len();
        for (buffer_column, column) in self.columns.iter_mut().zip(rows.columns) {
            buffer_column.extend_from_slice(column);
        }
        self.row_numbers.extend_from_slice(rows.row_numbers);
        self.times.extend_from_slice(rows.times);
    }

    /// Appends the rows of `rows` at `indices`.
    pub fn extend_selected(&mut self, rows: &Rows, indices: &[u32]) {
        fn gather_values<T: Copy>(buffer: &mut Vec<T>, values: &[T], indices: &[u32]) {
            if !values.is_empty() {
                buffer.extend(indices.iter().map(|&index| values[index as usize]));
            }
        }
        self.row_count += indices.len();
        for (buffer_column, column) in self.columns.iter_mut().zip(rows.columns) {
            gather_values(buffer_column, column, indices);
        }
        gather_values(&mut self.row_numbers, rows.row_numbers, indices);
        gather_values(&mut self.times, rows.times, indices);
    }

    pub fn with_rows<T>(&self, callback: impl FnOnce(&Rows) -> T) -> T {
        callback(&Rows {
            columns: &self.columns.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            row_numbers: &self.row_numbers,
            times: &self.times,
            ..Rows::default()
        })
    }

    /// Clears the buffer and shrinks it to `max_capacity`, because sorted input fills each series' buffer only once.
    pub fn clear(&mut self, max_capacity: usize) {
        self.row_count = 0;
        for column in self.columns.iter_mut().chain([&mut self.times]) {
            column.clear();
            column.shrink_to(max_capacity);
        }
        self.row_numbers.clear();
        self.row_numbers.shrink_to(max_capacity);
    }
}
