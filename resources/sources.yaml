# The default sources. A checksum belongs to its url: a config that changes the url drops it.

# Becker and Kohavi (1996), Adult, UCI Machine Learning Repository. CC BY 4.0.
adult:
  url: https://archive.ics.uci.edu/ml/machine-learning-databases/adult/adult.data
  sha256: 5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d

# Cheng, Dale and Liu, "Statistics and Social Network of YouTube Videos". Terms unknown.
youtube:
  url: https://netsg.cs.sfu.ca/youtubedata/0302.zip
  sha256: 23473fc3cd9cc7fce587020300ee0e90c04e3fbb3aa62a625db6756c444d7172
