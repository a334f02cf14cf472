package posterior

// params holds the tuned constants of the prior's update, the calibration and the solver.
var params = struct {
	fluxTolerance         float64 // prior σ of the difference in flux between planes; far below any star's error
	covariancePrior       float64 // pseudo-observations of independent functions that regularise their learned covariance
	minCurvature          float64 // limits a variance's step to 1/minCurvature times MacKay's, which is safe but slow
	curvatureLoss         float64 // fraction of the couplings' curvature that omitted spatial modes may hold; that is only a bound within a factor of 2
	maxLogStep            float64 // of a log variance in one step; the quadratic model fails beyond it
	coreDegree            int     // of the rings that calibrate the instrument; the wings add time and no information
	rigidLogColour        float64 // a log variance of the profile's change with wavelength that removes it
	refractionWeight      float64 // overstates the response to refraction, so that large early residuals do not excite the modes that converge slowly
	seeingLogColour       float64 // its initial value for seeing
	maxDriftPx            float64 // prior σ of seeing's shift for a typical colour beyond the refraction; more would duplicate the refraction's own estimate
	minObjectiveGap       float64 // in −2 log evidence, at which the calibration stops
	lastStep, initialStep float64 // the solver's final step is lastStep times the length before it, which starts at initialStep
	minDOF                float64 // floor of the solver's tolerance scale, for models that the prior has nearly pinned
}{
	fluxTolerance: 1e-4, covariancePrior: 12, minCurvature: 0.15, curvatureLoss: 0.03, maxLogStep: 2,
	coreDegree: 30, rigidLogColour: -6,
	refractionWeight: 2, seeingLogColour: -6, maxDriftPx: 0.0003, minObjectiveGap: 0.05, minDOF: 20, lastStep: 0.9, initialStep: 0.3,
}
