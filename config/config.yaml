# config/README.md describes every key.

studies:
  - config/studies/email-campaign.yaml
  - config/studies/adult-video.yaml
  - config/studies/job-ads.yaml
  - config/studies/adult-video-biased.yaml

# Another copy, edition or crawl of a source: give its path, or its url (and sha256, to pin it).
sources:
  adult: {path: null, url: null, sha256: null}
  youtube: {path: null, url: null, sha256: null}

# When set, these override every study.
trials: null
rounds: null
seed: null
policies: null
thresholds: null
