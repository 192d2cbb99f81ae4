// The shapes of the data that `src/display` makes. This file has only comments, and is part of no page.

/**
 * @typedef {object} Table Rows with their columns named once. `rowsOf` makes an object of each.
 * @property {string[]} names
 * @property {any[][]} rows
 *
 * @typedef {object} Made What a column's figures were computed from.
 * @property {number} lake_version
 * @property {string} lake_time
 * @property {string} column
 * @property {boolean} holds_boxes
 * @property {?string} expression Null for imported labels.
 * @property {Record<"name" | "hash", string>[]} models
 * @property {number} tracker
 * @property {string} framelake
 *
 * @typedef {Record<string, any> & {facts: Record<string, any>}} Shot One video's row of `shots`, or the sums of its
 *   events, with its row of `videos` under `facts`.
 *
 * @typedef {object} Bins The bins from `first * width` to `(last + 1) * width`, in decades if they are logarithmic.
 * @property {boolean} is_log
 * @property {number} width
 * @property {number} first
 * @property {number} last
 *
 * @typedef {object} Histogram The sums in each bin.
 * @property {number[]} count
 * @property {number[]} volume
 * @property {number[]} volume_squared
 * @property {Record<string, ?(?number)[][]>} [fits] Each fit's share below each edge, by number and by volume.
 *
 * @typedef {[number, number, number, number, ?number, number]} Point A fragment: its video's position in its group, its
 *   track, a frame that shows it, its size, its speed, and 1 if its size is an estimate.
 *
 * @typedef {object} Distribution One group of shots. Each pair is by number, then by volume.
 * @property {any} value
 * @property {string[]} videos
 * @property {number} fragments
 * @property {number} volume
 * @property {(?number)[]} medians
 * @property {?number} mean_speed
 * @property {?Record<"beta" | "beta_error" | "p_value", number>} parks
 * @property {(?number[])[]} log_normal
 * @property {(?number[])[]} rosin_rammler
 * @property {Histogram[]} sizes One for each of the comparison's `size_bins`.
 * @property {Histogram[]} speeds
 * @property {Point[]} points
 *
 * @typedef {object} Comparison
 * @property {?string} by
 * @property {"diameter_mm" | "diameter_px"} size
 * @property {"speed_m_s" | "speed_px_frame"} speed
 * @property {Bins[]} size_bins The linear ones, then the logarithmic ones, or none.
 * @property {Bins[]} speed_bins
 * @property {number} smallest Parks' distribution is fitted from this size up.
 * @property {Distribution[]} groups
 * @property {?string} problem
 *
 * @typedef {object} FrameHeader
 * @property {number} width
 * @property {number} height
 * @property {number} channels
 * @property {number} zero The sample that stands for a count of 0.
 * @property {number[]} levels The samples to show as black and as white.
 * @property {?number} time_s
 *
 * @typedef {FrameHeader & {samples: Uint16Array | Uint8ClampedArray}} Picture
 *
 * @typedef {[number, number, number, ?number, ?string, number, ?number[], ?number[]]} Mark A region of a mask: x, y, its
 *   diameter, its track, that one's status, 1 if it is clean, and the track's previous and next positions. The centre
 *   of the top left pixel is (0, 0).
 *
 * @typedef {object} Box
 * @property {string} class
 * @property {?number} score
 * @property {number[]} edges The left, top, right and bottom, from the frame's top left corner.
 * @property {?number} event
 *
 * @typedef {object} Overlay
 * @property {?number[]} runs For each run: the pixels since the last, its length, and its mark's position from 1, or 0.
 * @property {Mark[]} marks From the largest down.
 * @property {?Box[]} boxes
 * @property {?number[][]} roi
 * @property {?("used" | "unlabelled" | "excluded" | "outside_window")} state
 * @property {boolean} corrected
 * @property {string} reason
 *
 * @typedef {Record<string, any> & {path: number[][]}} TrackDetail Columns of `tracks`, the `pieces` that broke off, and
 *   for each sighting its frame, x, y, length, and 1 if it is clean.
 * @typedef {Record<string, any> & {spots: Table}} EventDetail A row of `events`, with its rows of `hot_spots`.
 * @typedef {{opening: number, doubtful?: number[], events?: Table}} Landmarks
 * @typedef {{video: string, frame: number, time_s: ?number, jpeg: string, overlay: Overlay}} HeldFrame
 * @typedef {{video: string, frame: number, jpeg: string}} Thumbnail
 */

/**
 * @typedef {object} Source Where a page gets its data: `ReportSource` from the page, and `LiveSource` from the viewer.
 * @property {boolean} isLive
 * @property {(videos: ?string[], by: ?string) => Promise<Comparison>} comparison
 * @property {(comparison: Comparison, groups: Distribution[], within: ?[string, Bins]) => Promise<object[]>} fragments
 * @property {(video: string) => ?number[]} heldFrames Null stands for all.
 * @property {(video: string, frame: number, crop?: number[]) => Promise<Picture>} picture
 * @property {(video: string, frame: number) => Promise<?Overlay>} overlay
 * @property {(video: string, number: number) => Promise<TrackDetail | EventDetail>} object
 * @property {(video: string) => Promise<Landmarks>} landmarks
 */

/**
 * @typedef {object} Editable A frame's labels for the editor. A span is a run of pixels in row order: its first and its end.
 * @property {{class: ?number, spans: number[][]}[]} [objects]
 * @property {boolean} [has_classes]
 * @property {{class: string, edges: number[], source: ?number}[]} [boxes]
 * @property {number[][]} checked
 *
 * @typedef {object} Draft A frame's labels with unsaved changes: a `MaskDraft` or a `BoxDraft`.
 * @property {Editable} editable
 * @property {() => ?object} change
 * @property {(change: ?object) => void} restore
 * @property {() => ?MaskLayer} layer
 * @property {(pen: Pen) => void} draw
 * @property {() => void} checkAll
 * @property {(options: object) => Tool[]} tools
 *
 * @typedef {object} Tool It has one of `click`, `stroke` and `between`.
 * @property {string} id
 * @property {string} key
 * @property {string} name
 * @property {string} hint
 * @property {(place: number[]) => void} [click]
 * @property {(start: number[]) => (from: number[], to: number[]) => void} [stroke]
 * @property {(from: number[], to: number[]) => void} [between]
 * @property {"line" | "rectangle"} [shape]
 * @property {() => void} [after]
 *
 * @typedef {object} Task The viewer's fine-tuning or relabel. While it runs, it has no outcome and no error.
 * @property {"finetune" | "relabel"} kind
 * @property {string} model
 * @property {number} done
 * @property {?number} total
 * @property {?Record<string, any>} outcome
 * @property {?string} error
 */
