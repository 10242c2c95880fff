/** What a thrown error asks of the pipeline. */

/** The cause may pass: wait, then go on from the checkpoint. */
export class Retry extends Error {}

/** This row or message cannot be handled, though others could. */
export class Reject extends Error {}

/** Nothing can be handled. */
export class Fatal extends Error {}
