# The architectures of whole series, for cards that the catalogue does not list. The first match
# counts. Unlike the catalogue's, these are model-compiled and were not checked against a source.

'gt ?(?:710|720|730)|gtx ?780|titan black|tesla ?k[24]0|geforce ?920m$': '3.5'
'gtx ?(?:6[5-9]0|7[67]0)|quadro ?k(?:2000|4000|4200|5000)': '3.0'
'gtx ?(?:750|850m|9[56]0m)|9[34]0mx?$|mx ?1[13]0': '5.0'
'quadro ?(?:k620|k1200|k2200|m1000m|m1200|m2000m)': '5.0'
'gtx ?9[5-8]0|quadro ?m(?:2200|[2456]000)': '5.2'
'mx ?(?:150|[23][35]0)|quadro ?p\d{3,4}|gtx ?10\d0': '6.1'
'mx ?[45]50|gtx ?16\d0|\bt(?:400|500|550|600|1200)$|quadro ?rtx': '7.5'
'\d ada$|rtx ?40[5-9]0': '8.9'
'rtx ?a\d{3,4}|rtx ?30[5-9]0': '8.6'
'rtx ?pro \d|rtx ?50[5-9]0': '12.0'
'dgx spark': '12.1'
'gtx tit$': '5.2'
'orin': '8.7'
'xavier': '7.2'
'tx2|tegra x2': '6.2'
'jetson nano|tegra x1': '5.3'
