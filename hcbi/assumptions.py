"""The numbers behind errors, limits and probabilities that a run does not measure on its frames.

Each says what it rests on. docs/detections.md has the checks of them all together.
"""

# Where sources are looked for, and how noise is told from them.

#: Nothing nearer the star than so many λ/D is searched, since that is the star's own core.
INNER = 1.0
#: Noise is measured in rings with this standard deviation in λ/D. Narrower ones hold too few
#: speckles near the star, and wider ones would blur the edge of the corrected field.
RING_WIDTH = 1.2
#: A peak of so many sigma is left out of the noise. That lowers a Gaussian's variance by 0.3%.
OUTLIER = 4.0
#: Speckles seldom rise above so many sigma. A fit to their tail leaves out only what does.
BRIGHT = 15.0

# HCBI's search.

#: No model is exact. This relative error keeps the bright core from outvoting the halo. It is
#: about what two or three colours and one wavefront a frame leave there, in simulations.
MODEL_ERROR = 0.015
#: The fastest wind that is looked for, in m/s. Few jet streams exceed it.
FASTEST_WIND = 40.0
#: The agreement is about the share of the phase's variance that is known. From this share on, the
#: wavefront is wholly found: in simulations, more search then adds no depth.
WHOLE = 0.4
#: It is partly found if the agreement is so many sigma above that of chunks that do not meet.
#: That leaves about one wrong wavefront in a thousand.
ABOVE_CHANCE = 4.0
#: A chain that has cooled below this agreement is stuck. Simulated ones at 0.23 and 0.25
#: made false sources of an S/N of 7 to 32.
STUCK = 0.3
#: Probes are aimed at this S/N, because the response that matters is that at the threshold.
PROBE_SNR = 6.0
#: The prior of the two powers that the response follows from speckle to speckle, its standard
#: deviation, and the scatter of a probe's logarithm about that law. They are those of a thousand
#: probes in four simulated conditions, and each run's own probes correct the powers.
LOCAL_POWERS, POWER_ERROR, PROBE_SCATTER = (0.5, -0.18), 0.1, 0.17
#: At most this share of the score's variance follows the local response, so that a place where
#: little is left is not judged by next to no noise. It is 0.4 to 0.8 in simulations.
MOST_ABSORBED = 0.7
#: The score's variance over its response, up to which the noise is taken for that of photons. It
#: is 1 for a perfect model, and from 1 to 1.5 where simulated wavefronts are wholly found.
USUAL_EXCESS = 1.4
#: What is wider than so many λ/D belongs to the floor. From 1 to 4, the depth is the same to 3%.
SMOOTH_SIGMA = 2.0
#: From this contrast on, a source's own residuals count as noise. Below it they add under 1%.
SECOND_STAR = 0.05
#: Its PSF ends half a frame from it. From so many λ/D before, noise is higher by this × contrast,
#: as in simulated binaries.
CUT_MARGIN, CUT_NOISE = 2.5, 3.0

# The tail of a map's noise; see compare/significance.py.

#: The tail expected of a map that speckles limit, and of one that photon noise does. Each map's own
#: histogram corrects it.
SPECKLE_TAIL, GAUSSIAN_TAIL = 0.2, 0.01
#: Between them lie HCBI's maps of long exposures, and what stands still in its joined maps; and
#: those of the paper's preset, which leaves most speckles.
STATIC_TAIL, UNSEARCHED_TAIL = 0.05, 0.15
#: Simulated speckles outrun the fitted tail a little, as they are not alike all around a ring.
#: So it is taken times this margin, plus this share of the tail that was expected of the map.
TAIL_MARGIN, TAIL_FLOOR = 1.15, 0.12
#: A source on trial can take a static speckle's place, so its noise counts this many times. Without
#: that, one in six simulated fields of 24 companions had a false one just above the threshold.
TRIAL_MARGIN = 1.07

#: A stated limit is the threshold in this share of a ring, and for HCBI so many times higher, since
#: a fitted companion's own light lowers its S/N. Of simulated ones there, 6 in 10 are listed.
LIMIT_QUANTILE, FIT_MARGIN = 0.75, 1.17 * TRIAL_MARGIN

# Errors that no number of frames removes.

#: In λ/D: of a fitted source's position, and of a peak's. They are those of bright simulated ones.
LEAST_POSITION_ERROR, LEAST_PEAK_ERROR = 0.01, 0.007
#: In λ/D: of the place that speckles or spots give a star behind a mask, in simulations.
HIDDEN_STAR_ERROR = 0.06
#: The error of a position at an S/N of 1, over the FWHM: √2 standard deviations of the core.
POSITION_GAIN = 0.6
#: The share of a contrast that a fit on the mean frame leaves open, as when the field turns a
#: little. For HCBI's fit it is `MODEL_ERROR`.
MEAN_FRAME_ERROR = 0.02
#: Behind a mask, the star's core is known from frames of another moment, or from spots. In
#: simulations, in which neither air nor seeing change, it is off by this share.
OFF_MASK_ERROR = 0.025
#: HCBI's contrasts are rescaled to that core. Simulated ones are off by this share of the change.
RESCALING_DOUBT = 0.4
#: Behind a mask, so many seconds over the sequence's duration are a further share, up to the second
#: number. Simulated contrasts err by up to 10% in 0.16 s, and by 3% in 0.6 s.
MASK_SECONDS, MOST_MASK_ERROR = 0.01, 0.15
#: In split exposures the static phase keeps about this share of a simulated companion.
SPLIT_ERROR = 0.06
#: The floor is not copied to a second star. In simulated binaries that errs by this share of the
#: contrast's square.
UNCOPIED = 0.04
#: What is left of a map's non-linearity, as a share of the contrast: with probes of the source
#: itself, and without. They are the scatter of simulated companions of up to 8 times the limit.
CALIBRATED, UNCALIBRATED = 0.03, 0.15
#: The noise of those three probes raises a contrast's error by this factor.
PROBE_NOISE = 1.25
#: This share of the floor under an extended object counts as an error of the object. Simulated
#: rings come out too faint with a floor, and too bright without one.
FLOOR_DOUBT = 0.6
#: A fit with a higher χ² per pixel is bad: it leaves more than the noise unexplained.
GOOD_FIT = 2.0
